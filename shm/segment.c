/* SPDX-License-Identifier: Apache-2.0 */
#include "shm/segment.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "shm/crash.h"
#include "shm/layout.h"
#include "shm/lock.h"
#include "shm/pool.h"
#include "shm/wait.h"

#ifdef __GLIBC__
#define ABI_LIBC 1
#else
#define ABI_LIBC 2
#endif

#define ABI (ABI_LIBC << 16 | sizeof(void *) << 8 | sizeof(pthread_mutex_t))

/* Takes `fd`. NULL, with errno set, on failure. */
static struct segment *map(int fd, bool writable)
{
        struct segment *segment = calloc(1, sizeof(*segment));
        void *at = MAP_FAILED;

        /* All at once: the kernel finds a dead thread's mutexes by address, so a mapping cannot move. */
        if (segment)
                at = mmap(NULL, sizeof(struct layout), PROT_READ | (writable ? PROT_WRITE : 0), MAP_SHARED,
                          fd, 0);
        if (at == MAP_FAILED) {
                int saved = errno;

                free(segment);
                close(fd);
                errno = saved;
                return NULL;
        }

        /* A core dump would read, and so allocate, every hole. */
        (void) madvise(at, sizeof(struct layout), MADV_DONTDUMP);

        clock_calibrate();
        *segment = (struct segment){ .at = at, .fd = fd, .lease_fd = -EBADF };
        return segment;
}

static int initialise(struct segment *segment, const struct segment_identity *identity)
{
        struct header *header = &segment->at->header;
        int r;

        if (ftruncate(segment->fd, sizeof(struct layout)) < 0)
                return -errno;

        r = pool_back(segment, segment->at, offsetof(struct layout, clients));
        if (r < 0)
                return r;
        CRASH_POINT("segment-allocated");

        /* Most stores never use the ring or the high buckets. */
        pool_touch(segment->at, offsetof(struct layout, ring));
        pool_touch(segment->at->low_buckets, sizeof(segment->at->low_buckets));

        header->version = SEGMENT_VERSION;
        header->abi = ABI;
        header->identity = *identity;

        for (size_t i = 0; i < N_STRIPES; i++)
                lock_init(&segment->at->stripes[i].lock);
        return 0;
}

int segment_create(int fd, const struct segment_identity *identity, struct segment **ret)
{
        struct segment *segment = map(fd, true);
        int r = segment ? initialise(segment, identity) : -errno;

        if (r < 0) {
                segment_freep(&segment);
                return r;
        }

        *ret = segment;
        return 0;
}

void segment_publish(struct segment *segment, uint64_t generation_floor)
{
        segment->at->header.generation_floor = generation_floor;
        atomic_store(&segment->at->header.magic, SEGMENT_MAGIC);
}

static int validate(const struct segment *segment)
{
        struct {
                uint64_t magic;
                uint32_t version;
        } start;
        struct stat st;

        /* Read, not touched: the first page of an unfinished segment may be a hole on a full tmpfs. */
        if (pread(segment->fd, &start, sizeof(start), 0) != sizeof(start) || start.magic != SEGMENT_MAGIC)
                return -ESTALE;
        if (start.version != SEGMENT_VERSION)
                return -EPROTO;
        if (fstat(segment->fd, &st) < 0)
                return -errno;

        return (uint64_t) st.st_size < sizeof(struct layout) ? -ESTALE : 0;
}

int segment_map(int fd, bool writable, struct segment **ret)
{
        struct segment *segment = map(fd, writable);
        int r = segment ? validate(segment) : -errno;

        if (r < 0) {
                segment_freep(&segment);
                return r;
        }

        *ret = segment;
        return 0;
}

void segment_freep(struct segment **segment)
{
        if (!*segment)
                return;

        munmap((*segment)->at, sizeof(struct layout));
        close((*segment)->fd);
        free(*segment);
        *segment = NULL;
}

int segment_fd(const struct segment *segment)
{
        return segment->fd;
}

const struct segment_identity *segment_identity(const struct segment *segment)
{
        return &segment->at->header.identity;
}

uint64_t segment_generation_floor(const struct segment *segment)
{
        return segment->at->header.generation_floor;
}

bool segment_abi_matches(const struct segment *segment)
{
        return segment->at->header.abi == ABI;
}

void segment_set_timeout(struct segment *segment, uint64_t usec)
{
        segment->timeout_usec = usec;
}

_Atomic uint64_t *segment_variable(struct segment *segment, unsigned number)
{
        return &segment->at->header.variables[number];
}

uint32_t segment_n_slots(const struct segment *segment)
{
        return atomic_load(&segment->at->header.slots.capacity);
}
