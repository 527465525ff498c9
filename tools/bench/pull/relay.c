/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Usage: relay DEVICE SERVER_PORT MEGABITS ROUND_TRIP_MS
 *
 * A slow link, as a relay of IPv4 packets on a TUN device. It sends each packet back with its addresses
 * swapped, which leaves the checksums right, so that a server on this machine seems to be at the link's far
 * end. Both ends are the kernel's TCP, with its handshakes, slow start and losses. All connections share the
 * link. Each direction queues what it can send in one round trip, and drops the rest.
 */
#include <err.h>
#include <fcntl.h>
#include <linux/if_tun.h>
#include <net/if.h>
#include <netinet/ip.h>
#include <poll.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <time.h>
#include <unistd.h>

#define MTU 1500
#define RING 16384
#define SECOND INT64_C(1000000000)

struct packet {
        int64_t due;
        size_t size;
        union {
                struct iphdr ip;
                uint8_t bytes[MTU];
        };
};

struct direction {
        int64_t busy_until;
        size_t first, end;
        struct packet ring[RING];
};

static struct direction directions[2];
static int64_t server_port, megabits, round_trip;

static int64_t now(void)
{
        struct timespec time;

        clock_gettime(CLOCK_MONOTONIC, &time);
        return time.tv_sec * SECOND + time.tv_nsec;
}

static void enqueue(struct packet *packet)
{
        const uint8_t *tcp = packet->bytes + (size_t) 4 * packet->ip.ihl;
        struct direction *way = &directions[(tcp[0] << 8 | tcp[1]) == server_port];
        const uint32_t source = packet->ip.saddr;
        const int64_t time = now();

        if (way->busy_until - time > round_trip || way->end - way->first == RING)
                return;

        way->busy_until = MAX(way->busy_until, time) + (int64_t) packet->size * 8000 / megabits;
        packet->due = way->busy_until + round_trip / 2;
        packet->ip.saddr = packet->ip.daddr;
        packet->ip.daddr = source;
        way->ring[way->end++ % RING] = *packet;
}

/* Returns the time until the next packet is due. */
static int64_t deliver(int fd, struct direction *way)
{
        for (; way->first < way->end; way->first++) {
                const struct packet *packet = &way->ring[way->first % RING];
                const int64_t left = packet->due - now();

                if (left > 0)
                        return left;
                if (write(fd, packet->bytes, packet->size) < 0)
                        err(EXIT_FAILURE, "cannot deliver a packet");
        }
        return SECOND;
}

int main(int argc, char **argv)
{
        struct ifreq request = { .ifr_flags = IFF_TUN | IFF_NO_PI };
        int fd;

        if (argc != 5)
                errx(2, "usage: relay DEVICE SERVER_PORT MEGABITS ROUND_TRIP_MS");
        (void) snprintf(request.ifr_name, sizeof(request.ifr_name), "%s", argv[1]);
        server_port = strtol(argv[2], NULL, 10);
        megabits = strtol(argv[3], NULL, 10);
        round_trip = strtol(argv[4], NULL, 10) * (SECOND / 1000);

        fd = open("/dev/net/tun", O_RDWR | O_NONBLOCK | O_CLOEXEC);
        if (fd < 0 || ioctl(fd, TUNSETIFF, &request) < 0)
                err(EXIT_FAILURE, "cannot attach to %s", argv[1]);

        for (;;) {
                const int64_t up = deliver(fd, &directions[0]), down = deliver(fd, &directions[1]);
                const struct timespec timeout = { MIN(up, down) / SECOND, MIN(up, down) % SECOND };
                struct packet packet;
                ssize_t n;

                (void) ppoll(&(struct pollfd){ .fd = fd, .events = POLLIN }, 1, &timeout, NULL);
                while ((n = read(fd, packet.bytes, MTU)) > 0) {
                        packet.size = n;
                        if (packet.ip.version == 4 && packet.ip.protocol == IPPROTO_TCP)
                                enqueue(&packet);
                }
        }
}
