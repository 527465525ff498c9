/* SPDX-License-Identifier: Apache-2.0 */
#include "dedup/donor-run.h"

#include <endian.h>
#include <fcntl.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "base/io.h"
#include "base/text.h"

#define RUN_MAGIC "LAMINA-I"
#define DONORS_PER_RANGE 16
#define WRITE_SIZE (256 << 10)

/* The kernel may read no more for one piece of advice. */
#define ADVICE_SIZE (128 << 10)

struct run_trailer {
        uint32_t n_donors;
        uint32_t n_ranges;
        char magic[8];
};

/* Its own inverse. */
static struct donor swap_order(const struct donor *donor)
{
        return (struct donor){ htole64(donor->key), htole64(donor->layer), htole32(donor->number) };
}

static uint32_t range_of(uint64_t key, uint32_t n_ranges)
{
        return (key >> 32) * n_ranges >> 32;
}

static uint16_t tag_of(uint64_t key)
{
        return htole16((uint16_t) key);
}

static uint64_t tag_offset(const struct run *run, uint32_t position)
{
        return (uint64_t) run->n_donors * sizeof(struct donor) + (uint64_t) position * sizeof(uint16_t);
}

int donor_compare(const void *a, const void *b)
{
        const struct donor *x = a, *y = b;

        if (x->key != y->key)
                return x->key < y->key ? -1 : 1;
        if (x->layer != y->layer)
                return x->layer > y->layer ? -1 : 1;
        return (x->number < y->number) - (x->number > y->number);
}

int run_open(int dir_fd, const char *name, struct run *run)
{
        struct run_trailer trailer;
        uint64_t offset, size;
        struct stat st;

        *run = (struct run){ .fd = openat(dir_fd, name, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NOATIME) };
        if (run->fd < 0 || fstat(run->fd, &st) < 0)
                return -errno;
        text_copy(run->name, sizeof(run->name), name);

        if (pread_all(run->fd, &trailer, sizeof(trailer), st.st_size - sizeof(trailer)) != sizeof(trailer) ||
            memcmp(trailer.magic, RUN_MAGIC, sizeof(trailer.magic)) != 0)
                return -EBADMSG;

        run->n_donors = le32toh(trailer.n_donors);
        run->n_ranges = le32toh(trailer.n_ranges);
        offset = tag_offset(run, run->n_donors);
        size = (uint64_t) run->n_ranges * sizeof(*run->starts);
        if (size == 0 || offset + size + sizeof(trailer) != (uint64_t) st.st_size)
                return -EBADMSG;

        run->starts = malloc(size);
        if (!run->starts)
                return -ENOMEM;
        return pread_all(run->fd, run->starts, size, offset) == (ssize_t) size ? 0 : -EBADMSG;
}

void run_close(struct run *run)
{
        closep(&run->fd);
        free(TAKE_PTR(run->starts));
}

void run_seek_all(const struct run *run, struct run_cursor *cursor)
{
        cursor->run = run;
        cursor->next = cursor->used = cursor->n = 0;
        cursor->end = run->n_donors;
}

/* Once there have been as many seeks as this takes reads, it is cheaper to read all tags in one sweep. */
static void read_tags_ahead(struct run *run)
{
        const uint64_t start = tag_offset(run, 0), end = tag_offset(run, run->n_donors);

        if (run->n_seeks++ == (end - start) / ADVICE_SIZE)
                for (uint64_t offset = start; offset < end; offset += ADVICE_SIZE)
                        (void) posix_fadvise(run->fd, (off_t) offset, ADVICE_SIZE, POSIX_FADV_WILLNEED);
}

static void skip_other_tags(struct run_cursor *cursor, uint64_t key)
{
        const size_t n = cursor->next < cursor->end ? MIN(cursor->end - cursor->next, RUN_BATCH) : 0;
        uint16_t tags[RUN_BATCH];
        const ssize_t size =
                pread_all(cursor->run->fd, tags, n * sizeof(*tags), tag_offset(cursor->run, cursor->next));

        for (ssize_t i = 0; i < size / (ssize_t) sizeof(*tags) && tags[i] != tag_of(key); i++)
                cursor->next++;
}

void run_seek(struct run *run, uint64_t key, struct run_cursor *cursor)
{
        const uint32_t range = range_of(key, run->n_ranges);

        run_seek_all(run, cursor);
        cursor->next = le32toh(run->starts[range]);
        if (range + 1 < run->n_ranges)
                cursor->end = MIN(le32toh(run->starts[range + 1]), run->n_donors);

        read_tags_ahead(run);
        skip_other_tags(cursor, key);
}

const struct donor *run_peek(struct run_cursor *cursor)
{
        if (cursor->used == cursor->n) {
                const unsigned n =
                        cursor->next < cursor->end ? MIN(cursor->end - cursor->next, RUN_BATCH) : 0;
                const size_t size = n * sizeof(struct donor);

                if (n == 0 || pread_all(cursor->run->fd, cursor->batch, size,
                                        (uint64_t) cursor->next * sizeof(struct donor)) != (ssize_t) size)
                        return NULL;

                for (unsigned i = 0; i < n; i++)
                        cursor->batch[i] = swap_order(&cursor->batch[i]);
                cursor->next += n;
                cursor->used = 0;
                cursor->n = n;
        }
        return &cursor->batch[cursor->used];
}

int run_writer_begin(int dir_fd, uint64_t n_donors, struct run_writer *writer)
{
        *writer = (struct run_writer){
                .fd = openat(dir_fd, ".", O_TMPFILE | O_WRONLY | O_CLOEXEC, 0600),
                .n_ranges = n_donors / DONORS_PER_RANGE + 1,
        };
        return writer->fd < 0 ? -errno : n_donors > UINT32_MAX ? -EFBIG : 0;
}

/* Each range up to this one that has no start yet starts with the next donor. */
static void start_ranges(struct run_writer *writer, uint32_t range)
{
        const uint32_t start = htole32(writer->n_donors);

        while (writer->starts.size / sizeof(start) <= range && !writer->starts.failed)
                buffer_append(&writer->starts, &start, sizeof(start));
}

static int write_out(const struct run_writer *writer, struct buffer *buffer)
{
        const int r = buffer->failed ? -ENOMEM : write_all(writer->fd, buffer->data, buffer->size);

        buffer->size = 0;
        return r;
}

int run_writer_add(struct run_writer *writer, const struct donor *donor)
{
        const struct donor stored = swap_order(donor);
        const uint16_t tag = tag_of(donor->key);

        start_ranges(writer, range_of(donor->key, writer->n_ranges));
        writer->n_donors++;
        buffer_append(&writer->tags, &tag, sizeof(tag));
        buffer_append(&writer->batch, &stored, sizeof(stored));
        return writer->batch.size >= WRITE_SIZE ? write_out(writer, &writer->batch) : 0;
}

int run_writer_end(struct run_writer *writer, bool flush)
{
        struct run_trailer trailer = { .n_donors = htole32(writer->n_donors),
                                       .n_ranges = htole32(writer->n_ranges) };
        int r;

        if (writer->n_donors == 0)
                return 0;

        memcpy(trailer.magic, RUN_MAGIC, sizeof(trailer.magic));
        start_ranges(writer, writer->n_ranges - 1);
        buffer_append(&writer->starts, &trailer, sizeof(trailer));
        r = write_out(writer, &writer->batch) ?: write_out(writer, &writer->tags) ?: write_out(writer, &writer->starts);
        if (r < 0)
                return r;
        return flush && fdatasync(writer->fd) < 0 ? -errno : 0;
}

int run_writer_name(const struct run_writer *writer, int dir_fd, const char *name)
{
        if (writer->n_donors == 0)
                return 0;

        (void) unlinkat(dir_fd, name, 0);
        return linkat(writer->fd, "", dir_fd, name, AT_EMPTY_PATH) < 0 ? -errno : 0;
}

void run_writer_free(struct run_writer *writer)
{
        closep(&writer->fd);
        buffer_free(&writer->batch);
        buffer_free(&writer->tags);
        buffer_free(&writer->starts);
}
