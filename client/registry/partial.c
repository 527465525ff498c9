/* SPDX-License-Identifier: Apache-2.0 */
#include "registry/partial.h"

#include <string.h>
#include <sys/param.h>

#include "api/transfer.h"
#include "base/io.h"
#include "registry/file-fetch.h"

/* If the store has less than this part of a blob, one request for all of it is better. */
#define PRESENT_MIN_DIVISOR 10

/* Files that the index promised, and that are gone or damaged. After these, all the rest is fetched. */
#define MISSES_MAX 32

struct partial {
        struct blob_reader reader;
        uint64_t blob_size;
        struct stored_files *stored;
        struct ranged_blob *blob;
        struct chunked_contents *contents;

        /* The files to fetch, and one that has turned out to be missing too. */
        size_t *wanted, n_wanted, next_wanted;
        struct file_fetch *planned, *single;
        unsigned n_misses;

        uint64_t position; /* in the tar */
        struct chunked_framing framing;
        const char *lent;
        size_t n_lent;

        /* The file that is next or being read. While it is read, it comes from one of these two. */
        size_t next_file;
        struct file_fetch *fetch;
        int fd;
};

static int start_fetch(struct partial *partial)
{
        file_fetch_freep(&partial->planned);
        partial->next_wanted = 0;
        return file_fetch_new(partial->blob, partial->contents->files, partial->wanted, partial->n_wanted,
                              &partial->planned);
}

static int fetch_the_rest(struct partial *partial)
{
        partial->n_wanted = 0;
        for (size_t i = partial->next_file; i < partial->contents->n_files; i++)
                partial->wanted[partial->n_wanted++] = i;
        return start_fetch(partial);
}

static bool next_is_wanted(const struct partial *partial)
{
        return partial->next_wanted < partial->n_wanted &&
               partial->wanted[partial->next_wanted] == partial->next_file;
}

static int open_file(struct partial *partial, const struct chunked_file *file)
{
        int r;

        if (!next_is_wanted(partial)) {
                partial->fd = stored_files_open(partial->stored, &file->digest, file->size);
                if (partial->fd >= 0)
                        return 0;

                if (++partial->n_misses <= MISSES_MAX) {
                        r = file_fetch_new(partial->blob, file, &(size_t){ 0 }, 1, &partial->single);
                        partial->fetch = partial->single;
                        return r;
                }

                r = fetch_the_rest(partial);
                if (r < 0)
                        return r;
        }

        partial->next_wanted++;
        partial->fetch = partial->planned;
        return 0;
}

static ssize_t read_stored(const struct partial *partial, const struct chunked_file *file, void *buffer,
                           size_t size)
{
        const uint64_t offset = partial->position - file->position;
        const ssize_t wanted = MIN(size, file->size - offset),
                      n = pread_all(partial->fd, buffer, wanted, offset);

        return n == wanted ? n : error_errno(n < 0 ? (int) n : -EIO, "cannot read a file of the store");
}

/* Returns 0 at the end of the file. */
static ssize_t read_file(struct partial *partial, const struct chunked_file *file, void *buffer, size_t size)
{
        ssize_t n = partial->fetch || partial->fd >= 0 ? 0 : open_file(partial, file);

        if (n >= 0)
                n = partial->fetch ? file_fetch_read(partial->fetch, buffer, size)
                                   : read_stored(partial, file, buffer, size);
        if (n != 0)
                return n;

        partial->fetch = NULL;
        file_fetch_freep(&partial->single);
        closep(&partial->fd);
        partial->next_file++;
        return 0;
}

static ssize_t read_framing(struct partial *partial, void *buffer, size_t size)
{
        if (partial->n_lent == 0) {
                const void *piece;

                partial->n_lent = partial->framing.input.next(&partial->framing.input, &piece);
                partial->lent = piece;
        }

        size = MIN(size, partial->n_lent);
        memcpy(buffer, partial->lent, size);
        partial->lent += size;
        partial->n_lent -= size;
        return (ssize_t) size;
}

static ssize_t partial_read(struct source *source, void *buffer, size_t size)
{
        struct partial *partial = (struct partial *) source;
        const struct chunked_contents *contents = partial->contents;
        ssize_t n = 0;

        if (partial->next_file < contents->n_files &&
            partial->position >= contents->files[partial->next_file].position)
                n = read_file(partial, &contents->files[partial->next_file], buffer, size);

        /* A header stands between any two files. */
        if (n == 0)
                n = read_framing(partial, buffer, size);
        if (n == 0)
                partial->reader.spared =
                        partial->blob_size - MIN(partial->blob_size, ranged_blob_received(partial->blob));

        partial->position += MAX(n, 0);
        return n;
}

static void partial_free(struct blob_reader *reader)
{
        struct partial *partial = (struct partial *) reader;

        closep(&partial->fd);
        file_fetch_freep(&partial->single);
        file_fetch_freep(&partial->planned);
        free(partial->wanted);
        chunked_contents_freep(&partial->contents);
        ranged_blob_freep(&partial->blob);
        stored_files_freep(&partial->stored);
        free(partial);
}

/* Returns 1 if the store has enough. */
static int plan(struct partial *partial, struct observer *observer)
{
        const struct chunked_contents *contents = partial->contents;
        uint64_t present = 0;

        partial->wanted = calloc(contents->n_files + 1, sizeof(*partial->wanted));
        if (!partial->wanted)
                return error_oom();

        for (size_t i = 0; i < contents->n_files; i++) {
                const struct chunked_file *file = &contents->files[i];
                const int r = i % 4096 == 4095 ? observer_progress(observer, "resolve", "", 0, 0) : 0;

                if (r < 0)
                        return r;
                if (stored_files_may_have(partial->stored, &file->digest))
                        present += file->end - file->start;
                else
                        partial->wanted[partial->n_wanted++] = i;
        }
        return present > partial->blob_size / PRESENT_MIN_DIVISOR;
}

/* Returns 1 if it is ready to be read. */
static int prepare(struct partial *partial, lamina_store *store, struct endpoint *endpoints,
                   const struct manifest_layer *layer)
{
        struct observer *observer = endpoints->client.observer;
        int r;

        r = transfer_stored_files(store, &partial->stored);
        if (r < 0 || !partial->stored)
                return r;

        stored_files_stop_on(partial->stored, &observer->stopped);

        r = ranged_blob_new(endpoints, &layer->blob, &partial->blob);
        if (r >= 0)
                r = file_fetch_contents(partial->blob, &layer->chunked, observer, &partial->contents);
        if (r >= 0)
                r = plan(partial, observer);
        if (r <= 0)
                return r;

        chunked_framing_init(&partial->framing, partial->contents);
        partial->reader.size = partial->contents->tar_size;
        return start_fetch(partial) ?: 1;
}

int partial_open(lamina_store *store, struct endpoint *endpoints, const struct manifest_layer *layer,
                 struct blob_reader **ret)
{
        const struct chunked_place *place = &layer->chunked;
        struct partial *partial;
        int r;

        /* A blob that is mostly its table has little to spare. */
        if (!chunked_place_is_set(place) ||
            place->table.compressed + place->split.compressed > layer->blob.size / 2)
                return 0;

        partial = malloc(sizeof(*partial));
        if (!partial)
                return error_oom();

        *partial = (struct partial){
                .reader = { .source.read = partial_read, .free = partial_free },
                .blob_size = layer->blob.size,
                .fd = -EBADF,
        };
        r = prepare(partial, store, endpoints, layer);
        if (r > 0)
                *ret = &partial->reader;
        else
                partial_free(&partial->reader);
        return r;
}
