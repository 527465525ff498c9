/* SPDX-License-Identifier: Apache-2.0 */
#include "unpack/small-files.h"

#include "base/io.h"
#include "base/thread.h"
#include "dedup/data-files.h"
#include "records/checksum.h"

#define BATCHES 3
#define BATCH_FILES 64

struct batch {
        size_t n_files, n_bytes;
        struct {
                struct node *node;
                struct tar_entry entry; /* with no pointers */
        } files[BATCH_FILES];
        char content[BATCH_FILES * SMALL_FILE_MAX];
};

struct small_files {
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
        _cleanup_close_ int fd = -EBADF;
        int r;

        if (builder->shared)
                return entry->size > 0 ? data_files_add(builder->options.data_files, node->number, content,
                                                        entry->size, checksum(content, entry->size))
                                       : 0;

        fd = builder_create_file(builder, node, entry);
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
        struct small_files *queue = argument;

        pthread_mutex_lock(&queue->mutex);
        while (!queue->ending) {
                int r;

                if (queue->done == queue->queued) {
                        pthread_cond_wait(&queue->changed, &queue->mutex);
                        continue;
                }

                pthread_mutex_unlock(&queue->mutex);
                r = write_batch(&queue->helpers_builder, &queue->batches[queue->done % BATCHES]);

                /* The directory may be removed before the next batch. */
                builder_forget_directory(&queue->helpers_builder);
                pthread_mutex_lock(&queue->mutex);

                if (r < 0 && queue->result == 0) {
                        queue->result = r;
                        error_save(&queue->error);
                }
                queue->done++;
                pthread_cond_signal(&queue->changed);
        }
        pthread_mutex_unlock(&queue->mutex);
        return NULL;
}

static struct batch *open_batch(const struct small_files *queue)
{
        return &queue->batches[queue->queued % BATCHES];
}

/* Writes what is left in the open batch, and reports the helper's failure. */
static int settle(struct small_files *queue, bool wait)
{
        int r = write_batch(queue->builder, open_batch(queue));

        pthread_mutex_lock(&queue->mutex);
        while (wait && queue->done < queue->queued)
                pthread_cond_wait(&queue->changed, &queue->mutex);
        if (queue->result < 0) {
                r = queue->result;
                error_restore(&queue->error);
        }
        pthread_mutex_unlock(&queue->mutex);

        queue->failed = r < 0;
        return r;
}

/*
 * Without a helper the caller writes every batch. The helper shares the umask of the thread that starts
 * it.
 */
static void offer_batch(struct small_files *queue)
{
        if (!queue->started)
                queue->started = thread_start(&queue->helper, helper_main, queue) >= 0;

        pthread_mutex_lock(&queue->mutex);
        if (queue->started && queue->queued - queue->done < BATCHES - 1) {
                queue->queued++;
                pthread_cond_signal(&queue->changed);
        }
        pthread_mutex_unlock(&queue->mutex);
}

bool small_files_takes(const struct tar_entry *entry)
{
        return entry->size <= SMALL_FILE_MAX && !entry->sparse && entry->n_xattrs == 0;
}

int small_files_add(struct small_files *queue, struct node *node, const struct tar_entry *entry, char **ret)
{
        struct batch *batch;
        int r = 0;

        if (open_batch(queue)->n_files == BATCH_FILES) {
                offer_batch(queue);
                r = settle(queue, false);
        }
        if (r >= 0)
                r = builder_add_file(queue->builder, node, entry);
        if (r < 0)
                return r;

        batch = open_batch(queue);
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

int small_files_drain(struct small_files *queue)
{
        return settle(queue, true);
}

bool small_files_failed(const struct small_files *queue)
{
        return queue->failed;
}

int small_files_new(struct builder *builder, struct small_files **ret)
{
        _cleanup_free_ struct batch *batches = malloc(BATCHES * sizeof(*batches));
        struct small_files *queue = batches ? malloc(sizeof(*queue)) : NULL;

        if (!queue)
                return error_oom();

        for (size_t i = 0; i < BATCHES; i++)
                batches[i].n_files = batches[i].n_bytes = 0;

        *queue = (struct small_files){
                .builder = builder,
                .helpers_builder = *builder,
                .mutex = PTHREAD_MUTEX_INITIALIZER,
                .changed = PTHREAD_COND_INITIALIZER,
                .batches = TAKE_PTR(batches),
        };
        queue->helpers_builder.open_directory = NULL;
        queue->helpers_builder.open_directory_fd = -EBADF;
        *ret = queue;
        return 0;
}

void small_files_freep(struct small_files **queue)
{
        struct small_files *b = TAKE_PTR(*queue);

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
