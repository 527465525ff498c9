/* SPDX-License-Identifier: Apache-2.0 */
#include "archive/backlog.h"

#include "base/io.h"
#include "base/thread.h"

#define BATCHES 3
#define BATCH_FILES 64

struct batch {
        size_t n_files, n_bytes;
        struct {
                struct node *node;
                struct tar_entry entry; /* with no pointers */
        } files[BATCH_FILES];
        char content[BATCH_FILES * BACKLOG_FILE_MAX];
};

struct backlog {
        struct builder *builder;
        struct builder helpers_builder; /* for its own open directory */
        pthread_t helper;
        bool started, failed;

        /* Batches from `done` up to `queued` are the helper's, and the caller fills batch `queued`. */
        pthread_mutex_t mutex;
        pthread_cond_t changed;
        uint64_t queued, done;
        bool ending;
        int result; /* the helper's first failure */
        struct saved_error error;

        struct batch *batches;
};

static int write_file(struct builder *builder, struct node *node, const struct tar_entry *entry,
                      const char *content)
{
        _cleanup_close_ int fd = builder_create_file(builder, node, entry);
        int r;

        if (fd < 0)
                return fd;

        r = pwrite_all(fd, content, entry->size, 0);
        return r < 0 ? error_errno(r, "cannot write it") : builder_set_attributes(builder, node, entry, fd);
}

static int write_batch(struct builder *builder, struct batch *batch)
{
        const char *content = batch->content;
        char path[PATH_MAX];
        int r = 0;

        for (size_t i = 0; r >= 0 && i < batch->n_files; content += batch->files[i++].entry.size) {
                r = write_file(builder, batch->files[i].node, &batch->files[i].entry, content);
                if (r < 0)
                        r = error_prefix(r, "entry \"%s\"", node_path(batch->files[i].node, path));
        }

        batch->n_files = batch->n_bytes = 0;
        return r;
}

static void *helper_main(void *argument)
{
        struct backlog *backlog = argument;

        pthread_mutex_lock(&backlog->mutex);
        while (!backlog->ending) {
                int r;

                if (backlog->done == backlog->queued) {
                        pthread_cond_wait(&backlog->changed, &backlog->mutex);
                        continue;
                }

                pthread_mutex_unlock(&backlog->mutex);
                r = write_batch(&backlog->helpers_builder, &backlog->batches[backlog->done % BATCHES]);

                /* The directory may be removed before the next batch. */
                builder_forget_directory(&backlog->helpers_builder);
                pthread_mutex_lock(&backlog->mutex);

                if (r < 0 && backlog->result == 0) {
                        backlog->result = r;
                        error_save(&backlog->error);
                }
                backlog->done++;
                pthread_cond_signal(&backlog->changed);
        }
        pthread_mutex_unlock(&backlog->mutex);
        return NULL;
}

static struct batch *open_batch(const struct backlog *backlog)
{
        return &backlog->batches[backlog->queued % BATCHES];
}

/* Writes what is left in the open batch, and reports the helper's failure. */
static int settle(struct backlog *backlog, bool wait)
{
        int r = write_batch(backlog->builder, open_batch(backlog));

        pthread_mutex_lock(&backlog->mutex);
        while (wait && backlog->done < backlog->queued)
                pthread_cond_wait(&backlog->changed, &backlog->mutex);
        if (backlog->result < 0) {
                r = backlog->result;
                error_restore(&backlog->error);
        }
        pthread_mutex_unlock(&backlog->mutex);

        backlog->failed = r < 0;
        return r;
}

/*
 * Without a helper the caller writes every batch. The helper shares the umask of the thread that starts
 * it.
 */
static void offer_batch(struct backlog *backlog)
{
        if (!backlog->started)
                backlog->started = thread_start(&backlog->helper, helper_main, backlog) >= 0;

        pthread_mutex_lock(&backlog->mutex);
        if (backlog->started && backlog->queued - backlog->done < BATCHES - 1) {
                backlog->queued++;
                pthread_cond_signal(&backlog->changed);
        }
        pthread_mutex_unlock(&backlog->mutex);
}

bool backlog_takes(const struct tar_entry *entry)
{
        return entry->size <= BACKLOG_FILE_MAX && !entry->sparse && entry->n_xattrs == 0;
}

int backlog_add(struct backlog *backlog, struct node *node, const struct tar_entry *entry, char **ret)
{
        struct batch *batch;
        int r = 0;

        if (open_batch(backlog)->n_files == BATCH_FILES) {
                offer_batch(backlog);
                r = settle(backlog, false);
        }
        if (r >= 0)
                r = builder_add_file(backlog->builder, node, entry);
        if (r < 0)
                return r;

        batch = open_batch(backlog);
        batch->files[batch->n_files].node = node;
        batch->files[batch->n_files++].entry = (struct tar_entry){
                .mode = entry->mode,
                .uid = entry->uid,
                .gid = entry->gid,
                .device = entry->device,
                .size = entry->size,
                .mtime = entry->mtime,
                .atime = entry->atime,
        };
        *ret = batch->content + batch->n_bytes;
        batch->n_bytes += entry->size;
        return 0;
}

int backlog_drain(struct backlog *backlog)
{
        return settle(backlog, true);
}

bool backlog_failed(const struct backlog *backlog)
{
        return backlog->failed;
}

int backlog_new(struct builder *builder, struct backlog **ret)
{
        _cleanup_free_ struct batch *batches = malloc(BATCHES * sizeof(*batches));
        struct backlog *backlog = batches ? malloc(sizeof(*backlog)) : NULL;

        if (!backlog)
                return error_oom();

        for (size_t i = 0; i < BATCHES; i++)
                batches[i].n_files = batches[i].n_bytes = 0;

        *backlog = (struct backlog){
                .builder = builder,
                .helpers_builder = *builder,
                .mutex = PTHREAD_MUTEX_INITIALIZER,
                .changed = PTHREAD_COND_INITIALIZER,
                .batches = TAKE_PTR(batches),
        };
        backlog->helpers_builder.open_directory = NULL;
        backlog->helpers_builder.open_directory_fd = -EBADF;
        *ret = backlog;
        return 0;
}

void backlog_freep(struct backlog **backlog)
{
        struct backlog *b = TAKE_PTR(*backlog);

        if (!b)
                return;

        if (b->started) {
                pthread_mutex_lock(&b->mutex);
                b->ending = true;
                pthread_cond_signal(&b->changed);
                pthread_mutex_unlock(&b->mutex);
                pthread_join(b->helper, NULL);
        }
        free(b->batches);
        free(b);
}
