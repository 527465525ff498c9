/* SPDX-License-Identifier: Apache-2.0 */
/* The table and the tar-split follow the files, so they are held in memory until then, compressed. */
#include "chunked/writer.h"

#include <endian.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "base/error.h"
#include "base/io.h"
#include "chunked/describe.h"
#include "records/checksum.h"
#include "tar/codec.h"
#include "tar/compress.h"
#include "tar/path.h"

/* All that lies between two files' contents is one string of the tar-split. */
#define SEGMENT_MAX ((size_t) CHUNKED_STRING_MAX / 2)

/* The table or the tar-split. */
struct trailer {
        struct sink sink;
        struct compressor *compressor;
        struct buffer compressed;
        uint64_t size;
};

struct blob_sink {
        struct sink sink;
        struct sink *output;
        uint64_t size;
};

struct chunked_writer {
        struct sink framing_sink;
        struct blob_sink blob;
        struct compressor *frames;
        struct tar_reader *reader;
        struct chunked_result result;

        struct trailer table, split;
        struct buffer text;    /* on its way into one of the two */
        struct buffer framing; /* since the last entry */
        struct buffer names;   /* a checksum of each entry's path */
        size_t padding;        /* after the last entry's content */
        uint64_t n_entries;
};

static void trailer_done(struct trailer *trailer)
{
        compressor_freep(&trailer->compressor);
        buffer_free(&trailer->compressed);
}

static void writer_done(struct chunked_writer *writer)
{
        tar_reader_freep(&writer->reader);
        compressor_freep(&writer->frames);
        trailer_done(&writer->table);
        trailer_done(&writer->split);
        buffer_free(&writer->text);
        buffer_free(&writer->framing);
        buffer_free(&writer->names);
}

static bool has_given_up(const struct chunked_writer *writer)
{
        return writer->result.obstacle[0] != '\0';
}

/* The frames so far are ordinary zstd. `path` is NULL if the reason is the whole tar's. */
static void give_up(struct chunked_writer *writer, const char *path, const char *reason)
{
        char *text = writer->result.obstacle;
        const size_t room = sizeof(writer->result.obstacle);

        if (reason && !has_given_up(writer))
                (void) (path ? snprintf(text, room, "\"%.300s\" %s", path, reason)
                             : snprintf(text, room, "it %s", reason));
}

static int compress(struct compressor *compressor, const void *data, size_t size)
{
        struct sink *sink = compressor_sink(compressor);

        return sink->write(sink, data, size);
}

static int blob_write(struct sink *sink, const void *data, size_t size)
{
        struct blob_sink *blob = (struct blob_sink *) sink;

        blob->size += size;
        return blob->output->write(blob->output, data, size);
}

static int trailer_write(struct sink *sink, const void *data, size_t size)
{
        return buffer_append(&((struct trailer *) sink)->compressed, data, size) ? 0 : error_oom();
}

static int framing_write(struct sink *sink, const void *data, size_t size)
{
        struct chunked_writer *writer = (struct chunked_writer *) sink;

        if (writer->framing.size + size > SEGMENT_MAX)
                give_up(writer, NULL, "has too many bytes in a row that are no file's content");
        if (!has_given_up(writer) && !buffer_append(&writer->framing, data, size))
                return error_oom();
        return compress(writer->frames, data, size);
}

static int move_text(struct chunked_writer *writer, struct trailer *trailer)
{
        const size_t size = writer->text.size;

        writer->text.size = 0;
        trailer->size += size;
        if (writer->table.size > CHUNKED_TABLE_MAX || writer->split.size > CHUNKED_SPLIT_MAX)
                give_up(writer, NULL, "has too much metadata");
        return writer->text.failed ? error_oom() : compress(trailer->compressor, writer->text.data, size);
}

/* Ends the frame of the headers before it, and gives the content one of its own. */
static int write_content(struct chunked_writer *writer, struct chunked_content *content)
{
        _cleanup_(hasher_freep) struct hasher *hasher = NULL;
        const void *data;
        uint64_t offset;
        ssize_t n = 0;
        int r;

        r = compressor_finish(writer->frames) ?: hasher_new(&hasher);
        content->offset = writer->blob.size;

        while (r >= 0 && (n = tar_read(writer->reader, &data, &offset)) > 0) {
                hasher_update(hasher, data, n);
                content->crc = sym_crc64_iso_refl(content->crc, data, n);
                r = compress(writer->frames, data, n);
        }
        if (r < 0 || n < 0)
                return r < 0 ? r : (int) n;

        r = compressor_finish(writer->frames);
        content->end = writer->blob.size;
        return r < 0 ? r : hasher_finish(hasher, &content->digest);
}

static int note_name(struct chunked_writer *writer, const char *path)
{
        char clean[PATH_MAX];
        uint64_t sum;
        int r;

        r = path_clean(path, clean);
        if (r < 0)
                return r;

        sum = checksum(clean, strlen(clean));
        return buffer_append(&writer->names, &sum, sizeof(sum)) ? 0 : error_oom();
}

/* Content that is not read here passes as framing. */
static int write_entry(struct chunked_writer *writer, const struct tar_entry *entry)
{
        struct chunked_content content = { 0 };
        struct tar_literal literal = { 0 };
        int r;

        give_up(writer, entry->path,
                tar_get_literal(writer->reader, &literal) ?: describe_obstacle(entry, &literal));
        if (writer->n_entries == CHUNKED_FILES_MAX)
                give_up(writer, NULL, "has too many entries");
        if (has_given_up(writer))
                return 0;

        r = note_name(writer, entry->path);
        if (r >= 0 && entry->size > 0)
                r = write_content(writer, &content);
        if (r < 0)
                return r;

        describe_split_framing(&writer->text, &writer->framing, 2 * writer->n_entries);
        describe_split_entry(&writer->text, entry, &content, 2 * writer->n_entries + 1);
        writer->framing.size = 0;
        writer->padding = tar_padding(entry->size);
        r = move_text(writer, &writer->split);
        if (r < 0)
                return r;

        if (writer->n_entries++ > 0)
                buffer_append(&writer->text, ",", 1);
        describe_table_entry(&writer->text, entry, &literal, &content);
        return move_text(writer, &writer->table);
}

static int compare_sums(const void *a, const void *b)
{
        return memcmp(a, b, sizeof(uint64_t));
}

static bool repeats_a_name(struct chunked_writer *writer)
{
        const uint64_t *sums = (const void *) writer->names.data;

        if (writer->n_entries > 1)
                qsort(writer->names.data, writer->n_entries, sizeof(*sums), compare_sums);
        for (size_t i = 1; i < writer->n_entries; i++)
                if (sums[i] == sums[i - 1])
                        return true;
        return false;
}

/* With nothing, or with the last file's padding and then nothing, a block of zeros, or two and anything. */
static bool ends_well(const struct chunked_writer *writer)
{
        const size_t marker = (size_t) 2 * TAR_BLOCK;
        size_t rest;

        if (writer->framing.size <= writer->padding)
                return writer->framing.size == 0 || writer->framing.size == writer->padding;

        rest = writer->framing.size - writer->padding;
        return (rest == TAR_BLOCK || rest >= marker) &&
               is_zeros(writer->framing.data + writer->padding, MIN(rest, marker));
}

static int finish_trailer(struct chunked_writer *writer, struct trailer *trailer, struct digest *ret)
{
        return move_text(writer, trailer) ?: compressor_finish(trailer->compressor)
                       ?: digest_compute(trailer->compressed.data, trailer->compressed.size, ret);
}

static int write_skippable(struct blob_sink *blob, const void *data, size_t size)
{
        const uint32_t header[] = { htole32(CHUNKED_SKIPPABLE_MAGIC), htole32(size) };

        return blob_write(&blob->sink, header, sizeof(header)) ?: blob_write(&blob->sink, data, size);
}

static int write_trailer(struct blob_sink *blob, const struct trailer *trailer, struct chunked_part *ret)
{
        const size_t size = trailer->compressed.size;
        int r = write_skippable(blob, trailer->compressed.data, size);

        *ret = (struct chunked_part){ blob->size - size, size, trailer->size };
        return r;
}

static int write_footer(struct blob_sink *blob, const struct chunked_place *place)
{
        uint64_t footer[8] = {
                htole64(place->table.offset), htole64(place->table.compressed),
                htole64(place->table.size),   htole64(CHUNKED_TABLE_TYPE),
                htole64(place->split.offset), htole64(place->split.compressed),
                htole64(place->split.size),
        };

        memcpy(&footer[7], CHUNKED_FOOTER_MAGIC, sizeof(*footer));
        return write_skippable(blob, footer, sizeof(footer));
}

static int write_end(struct chunked_writer *writer)
{
        struct chunked_place *place = &writer->result.place;
        struct digest split_digest, table_digest;
        int r;

        if (repeats_a_name(writer))
                give_up(writer, NULL, "has two entries with the same name");
        if (!ends_well(writer))
                give_up(writer, NULL, "does not end as a tar should");
        if (has_given_up(writer))
                return 0;

        if (writer->framing.size > 0)
                describe_split_framing(&writer->text, &writer->framing, 2 * writer->n_entries);
        r = finish_trailer(writer, &writer->split, &split_digest);
        if (r < 0)
                return r;

        buffer_printf(&writer->text, "],\"tarSplitDigest\":\"%s\"}", DIGEST_TEXT(&split_digest));
        r = finish_trailer(writer, &writer->table, &table_digest);
        if (r < 0 || has_given_up(writer))
                return r;

        place->table_digest = table_digest;
        return write_trailer(&writer->blob, &writer->table, &place->table)
                       ?: write_trailer(&writer->blob, &writer->split, &place->split)
                                  ?: write_footer(&writer->blob, place);
}

int chunked_write(struct tar_input *tar, struct sink *output, struct chunked_result *ret)
{
        _cleanup_(writer_done) struct chunked_writer writer = {
                .framing_sink.write = framing_write,
                .blob = { .sink.write = blob_write, .output = output },
                .table.sink.write = trailer_write,
                .split.sink.write = trailer_write,
        };
        const struct tar_entry *entry;
        int r;

        r = isal_load() ?: compressor_new(COMPRESSION_ZSTD, &writer.blob.sink, &writer.frames);
        if (r >= 0)
                r = compressor_new(COMPRESSION_ZSTD, &writer.table.sink, &writer.table.compressor);
        if (r >= 0)
                r = compressor_new(COMPRESSION_ZSTD, &writer.split.sink, &writer.split.compressor);
        if (r >= 0)
                r = tar_reader_new(tar, &writer.framing_sink, &writer.reader);
        if (r < 0)
                return r;

        buffer_printf(&writer.text, "{\"version\":%d,\"entries\":[", CHUNKED_TABLE_VERSION);
        r = move_text(&writer, &writer.table);
        while (r >= 0 && (r = tar_next(writer.reader, &entry)) > 0)
                r = write_entry(&writer, entry);
        if (r >= 0)
                r = compressor_finish(writer.frames) ?: write_end(&writer);
        if (r < 0)
                return r;

        *ret = writer.result;
        return 0;
}
