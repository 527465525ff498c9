/* SPDX-License-Identifier: Apache-2.0 */
#include "shm/client.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "shm/crash.h"
#include "shm/layout.h"
#include "shm/pool.h"
#include "shm/wait.h"

enum client_state {
        CLIENT_FREE,
        CLIENT_ALIVE,
        CLIENT_DEAD,
};

#define STATE_BITS 2

/* With about this many clients, /proc answers as soon as the kernel's list of all leases does. */
#define CROWD 256

static enum client_state state_of(uint32_t word)
{
        return word & ((1U << STATE_BITS) - 1);
}

static uint32_t with_state(uint32_t word, enum client_state state)
{
        return word >> STATE_BITS << STATE_BITS | state;
}

static client_token token_of(client_id id, uint32_t word)
{
        return (client_token) (word >> STATE_BITS) << 16 | id;
}

static struct flock lease_of(client_id id, short type)
{
        return (struct flock){ .l_type = type, .l_start = LEASE_OFFSET + (off_t) id, .l_len = 1 };
}

static void introduce(struct client *client, int segment_fd)
{
        uint64_t command[2] = { 0 }, now = clock_usec(CLOCK_REALTIME);

        (void) prctl(PR_GET_NAME, command);
        relaxed_store(&client->command[0], command[0]);
        relaxed_store(&client->command[1], command[1]);
        relaxed_store(&client->pid, getpid());
        relaxed_store(&client->uid, geteuid());
        relaxed_store(&client->attached_usec, now);
        relaxed_store(&client->locking, 0);
        relaxed_store(&client->flushing, 0);
        relaxed_store(&client->segment_fd, segment_fd);
        (void) lseek(segment_fd, (off_t) now, SEEK_SET);
}

/* The lease comes first, so that an entry that is alive without one is certainly dead. */
static int claim(struct client *client, client_id id, int lease_fd, int segment_fd)
{
        struct flock lease = lease_of(id, F_WRLCK);
        uint32_t word;

        if (fcntl(lease_fd, F_OFD_SETLK, &lease) < 0)
                return errno == EAGAIN || errno == EACCES ? 0 : -errno;
        CRASH_POINT("client-leased");

        /* Only the holder of the lease changes a free entry. */
        word = atomic_load(&client->word);
        if (state_of(word) != CLIENT_FREE) {
                lease.l_type = F_UNLCK;
                return fcntl(lease_fd, F_OFD_SETLK, &lease) < 0 ? -errno : 0;
        }

        introduce(client, segment_fd);
        atomic_store(&client->word, with_state(word + (1U << STATE_BITS), CLIENT_ALIVE));
        CRASH_POINT("client-attached");
        return 1;
}

int client_attach(struct segment *segment, int lease_fd)
{
        for (client_id id = 1;; id++) {
                struct client *client;
                int r;

                r = pool_grow(segment, POOL_CLIENTS, id);
                if (r < 0)
                        return r;

                client = &segment->at->clients[id];
                if (state_of(atomic_load(&client->word)) != CLIENT_FREE)
                        continue;

                r = claim(client, id, lease_fd, segment->fd);
                if (r < 0)
                        return r;
                if (r > 0) {
                        segment->client = id;
                        segment->lease_fd = lease_fd;
                        return 0;
                }
        }
}

void client_detach(struct segment *segment, bool clean)
{
        shared32 *word = &segment->at->clients[segment->client].word;

        if (segment->client == 0)
                return;

        atomic_store(word, with_state(atomic_load(word), clean ? CLIENT_FREE : CLIENT_DEAD));
        segment->client = 0;
        segment->lease_fd = -EBADF;
}

client_id client_self(const struct segment *segment)
{
        return segment->client;
}

client_id client_limit(const struct segment *segment)
{
        return atomic_load(&segment->at->header.clients.capacity);
}

static uint32_t load_word(const struct segment *segment, client_id id)
{
        return id < client_limit(segment) ? atomic_load(&segment->at->clients[id].word) : CLIENT_FREE;
}

client_token client_current_token(const struct segment *segment, client_id id)
{
        return token_of(id, load_word(segment, id));
}

bool client_is_dead(const struct segment *segment, client_id id)
{
        return state_of(load_word(segment, id)) != CLIENT_ALIVE;
}

/*
 * To test one lease the kernel walks them all, so testing all would be quadratic. A client therefore also
 * marks its descriptor of the segment, by seeking to the microsecond at which it attached. That descriptor is
 * closed with the lease, and a later process with that pid has no such mark. Not finding it proves nothing:
 * the first release sets none, and /proc may be closed to us.
 */
static bool shows_its_mark(const struct client *client)
{
        char path[48], text[32] = "";
        ssize_t n;
        int fd;

        (void) snprintf(path, sizeof(path), "/proc/%u/fdinfo/%u", relaxed_load(&client->pid),
                        relaxed_load(&client->segment_fd));
        fd = open(path, O_RDONLY | O_CLOEXEC);
        if (fd < 0)
                return false;

        n = read(fd, text, sizeof(text) - 1);
        close(fd);
        return n > 0 && strtoull(text + strlen("pos:"), NULL, 10) == relaxed_load(&client->attached_usec);
}

bool client_probe(struct segment *segment, client_id id)
{
        struct flock lease = lease_of(id, F_WRLCK);
        uint32_t word = load_word(segment, id);

        if (state_of(word) != CLIENT_ALIVE)
                return true;
        if (id == segment->client || segment->lease_fd < 0)
                return false;

        /* A client takes the lowest free id, so a high one is in use only in a crowd. */
        if ((id >= CROWD || !client_is_dead(segment, CROWD)) && shows_its_mark(&segment->at->clients[id]))
                return false;
        if (fcntl(segment->lease_fd, F_OFD_GETLK, &lease) < 0 || lease.l_type != F_UNLCK)
                return false;

        /* Fails if it left in good order meanwhile, or if another has its entry by now. */
        atomic_compare_exchange_strong(&segment->at->clients[id].word, &word, with_state(word, CLIENT_DEAD));
        CRASH_POINT("client-declared-dead");
        return client_is_dead(segment, id);
}

bool client_needs_sweep(const struct segment *segment, client_id id)
{
        return state_of(load_word(segment, id)) == CLIENT_DEAD;
}

void client_bury(struct segment *segment, client_token token)
{
        client_id id = client_of_token(token);
        uint32_t word = load_word(segment, id);

        if (state_of(word) != CLIENT_DEAD || token_of(id, word) != token)
                return;

        waiters_forget(segment, id);
        CRASH_POINT("client-swept");
        atomic_compare_exchange_strong(&segment->at->clients[id].word, &word, with_state(word, CLIENT_FREE));
}

bool client_describe(const struct segment *segment, client_id id, struct client_view *ret)
{
        const struct client *client;
        uint64_t command[2];

        if (client_is_dead(segment, id))
                return false;

        client = &segment->at->clients[id];
        command[0] = relaxed_load(&client->command[0]);
        command[1] = relaxed_load(&client->command[1]);
        *ret = (struct client_view){
                .pid = relaxed_load(&client->pid),
                .uid = relaxed_load(&client->uid),
                .attached_usec = relaxed_load(&client->attached_usec),
        };
        memcpy(ret->command, command, sizeof(ret->command) - 1);
        return true;
}

void client_count(struct segment *segment, enum counter counter, uint64_t amount)
{
        atomic_fetch_add_explicit(&segment->at->clients[segment->client].counters[counter], amount,
                                  memory_order_relaxed);
}

uint64_t client_total(const struct segment *segment, enum counter counter)
{
        uint64_t total = 0;

        for (client_id id = 1; id < client_limit(segment); id++)
                total += relaxed_load(&segment->at->clients[id].counters[counter]);
        return total;
}
