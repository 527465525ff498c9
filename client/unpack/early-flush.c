/* SPDX-License-Identifier: Apache-2.0 */
#include "unpack/early-flush.h"

#include "base/io.h"
#include "base/thread.h"

#define STEP_BYTES (8 << 20)

void early_flush_init(struct early_flush *flush, int dir_fd)
{
        *flush = (struct early_flush){
                .dir_fd = dir_fd,
                .next_bytes = STEP_BYTES,
                .mutex = PTHREAD_MUTEX_INITIALIZER,
                .changed = PTHREAD_COND_INITIALIZER,
        };
}

static bool await_work(struct early_flush *flush, struct tree_usage *ret)
{
        bool ending;

        pthread_mutex_lock(&flush->mutex);
        while (!flush->due && !flush->ending)
                pthread_cond_wait(&flush->changed, &flush->mutex);
        flush->due = false;
        ending = flush->ending;
        *ret = flush->usage;
        pthread_mutex_unlock(&flush->mutex);
        return !ending;
}

static void *early_flush_main(void *argument)
{
        struct early_flush *flush = argument;
        struct tree_usage usage;

        /* An open file hears of a lost write once, and the caller's must hear of it too. */
        _cleanup_close_ int fd = directory_open(flush->dir_fd, ".");

        while (fd >= 0 && flush->result == 0 && await_work(flush, &usage))
                if (tree_prefers_syncfs(&usage) && syncfs(fd) < 0)
                        flush->result = -errno;
        return NULL;
}

void early_flush_advance(struct early_flush *flush, const struct tree_usage *usage)
{
        if (tree_disk_bytes(usage) < flush->next_bytes)
                return;
        flush->next_bytes = tree_disk_bytes(usage) + STEP_BYTES;

        pthread_mutex_lock(&flush->mutex);
        flush->usage = *usage;
        flush->due = true;
        pthread_cond_signal(&flush->changed);
        pthread_mutex_unlock(&flush->mutex);

        if (!flush->started)
                flush->started = thread_start(&flush->thread, early_flush_main, flush) >= 0;
}

int early_flush_end(struct early_flush *flush)
{
        if (!flush->started)
                return 0;

        pthread_mutex_lock(&flush->mutex);
        flush->ending = true;
        pthread_cond_signal(&flush->changed);
        pthread_mutex_unlock(&flush->mutex);

        pthread_join(flush->thread, NULL);
        flush->started = false;
        return flush->result;
}
