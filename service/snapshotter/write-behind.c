/* SPDX-License-Identifier: Apache-2.0 */
#include "write-behind.h"

#include <fcntl.h>
#include <ftw.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "common/cleanup.h"
#include "thread-pool.h"
#include "timer.h"

#define THREADS_MAX 64
#define OPEN_DIRECTORIES_MAX 32
#define NAP_USEC (20 * USEC_PER_MSEC)

/* After a pass, rest for this many times the CPU time that it took, so that a large tree costs no more. */
#define REST_FACTOR 4

/* containerd may be waiting for a download, or may have died and left the snapshot. */
#define GIVE_UP_USEC (600 * USEC_PER_SEC)

struct write_behind {
        lamina_store *store;
        struct thread_pool *threads;
        atomic_bool stopping;
};

struct follower {
        struct task task;
        struct write_behind *writer;
        uint64_t id;
        uint64_t since_usec; /* files that have not changed since are on their way already */
        bool found_change;
        char path[];
};

/* nftw() passes no argument on. */
static _Thread_local struct follower *walking;

static bool is_wanted(const struct follower *follower)
{
        struct lamina_info info = { .struct_size = sizeof(info) };

        return !follower->writer->stopping &&
               lamina_stat_id(follower->writer->store, follower->id, &info) >= 0 &&
               info.kind == LAMINA_KIND_ACTIVE && !(info.flags & LAMINA_INFO_REMOVED);
}

/* The tar may replace the name meanwhile, with a device for one, so only the file that was seen is opened. */
static void start_writing(const char *path, const struct stat *seen)
{
        _cleanup_close_ int path_fd = open(path, O_PATH | O_NOFOLLOW | O_CLOEXEC), fd = -EBADF;
        char link[sizeof("/proc/self/fd/") + 10];
        struct stat status;

        if (path_fd < 0 || fstat(path_fd, &status) < 0 || !S_ISREG(status.st_mode) ||
            status.st_dev != seen->st_dev || status.st_ino != seen->st_ino)
                return;

        (void) snprintf(link, sizeof(link), "/proc/self/fd/%d", path_fd);
        fd = open(link, O_RDONLY | O_CLOEXEC);

        /* Without a wait, this leaves a write error for Commit's flush to hear of. */
        if (fd >= 0)
                (void) sync_file_range(fd, 0, 0, SYNC_FILE_RANGE_WRITE);
}

static int visit(const char *path, const struct stat *status, int type, _unused_ struct FTW *place)
{
        if (type != FTW_F || !S_ISREG(status->st_mode) || status->st_size == 0 ||
            timespec_usec(status->st_ctim) < walking->since_usec)
                return 0;

        walking->found_change = true;
        start_writing(path, status);
        return !is_wanted(walking);
}

static void follow(struct task *task)
{
        _cleanup_free_ struct follower *follower = CONTAINER_OF(task, struct follower, task);
        uint64_t changed_usec = now_usec(CLOCK_MONOTONIC), next_usec = 0;

        walking = follower;
        while (usleep(NAP_USEC), is_wanted(follower)) {
                /* The coarse clock is the one that stamps files. */
                uint64_t began_usec = now_usec(CLOCK_REALTIME_COARSE);
                uint64_t cpu_usec = now_usec(CLOCK_THREAD_CPUTIME_ID), now = now_usec(CLOCK_MONOTONIC);

                if (now < next_usec)
                        continue;
                if (now - changed_usec > GIVE_UP_USEC)
                        break;

                follower->found_change = false;
                if (nftw(follower->path, visit, OPEN_DIRECTORIES_MAX, FTW_PHYS | FTW_MOUNT) == 0)
                        follower->since_usec = began_usec;

                now = now_usec(CLOCK_MONOTONIC);
                next_usec = now + REST_FACTOR * (now_usec(CLOCK_THREAD_CPUTIME_ID) - cpu_usec);
                if (follower->found_change)
                        changed_usec = now;
        }
        walking = NULL;
}

void write_behind_follow(struct write_behind *writer, lamina_layer *layer)
{
        _cleanup_free_ struct lamina_directories *directories = NULL;
        struct follower *follower;
        size_t size;

        if (lamina_layer_directories(layer, &directories) < 0 || !directories->upper)
                return;

        size = strlen(directories->upper) + 1;
        follower = malloc(sizeof(*follower) + size);
        if (!follower)
                return;

        *follower = (struct follower){ .task.run = follow, .writer = writer, .id = lamina_layer_id(layer) };
        memcpy(follower->path, directories->upper, size);
        if (thread_pool_submit(writer->threads, &follower->task) < 0)
                free(follower);
}

int write_behind_new(lamina_store *store, struct write_behind **ret)
{
        _cleanup_free_ struct write_behind *writer = calloc(1, sizeof(*writer));
        int r;

        if (!writer)
                return -ENOMEM;

        writer->store = store;
        r = thread_pool_new(THREADS_MAX, &writer->threads);
        if (r < 0)
                return r;

        *ret = TAKE_PTR(writer);
        return 0;
}

void write_behind_free(struct write_behind *writer)
{
        if (!writer)
                return;

        writer->stopping = true;
        thread_pool_free(writer->threads);
        free(writer);
}
