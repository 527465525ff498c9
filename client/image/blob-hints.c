/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The file has a line for each hint: DIGEST SIZE COMPRESSION verified|told REPOSITORY. COMPRESSION is none,
 * gzip, zstd, or chunked,TABLE-DIGEST,OFFSET:COMPRESSED:SIZE,OFFSET:COMPRESSED:SIZE for the table and the
 * tar-split.
 */
#include "image/blob-hints.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "api/transfer.h"
#include "base/decimal.h"
#include "base/io.h"
#include "base/text.h"

#define HINTS_SIZE_MAX 8192

static const struct {
        const char *name, *media_type;
} compressions[] = {
        [ENCODING_PLAIN] = { "none", MEDIA_OCI_LAYER },
        [ENCODING_GZIP] = { "gzip", MEDIA_OCI_LAYER "+gzip" },
        [ENCODING_ZSTD] = { "zstd", MEDIA_OCI_LAYER "+zstd" },
};

static size_t read_text(int fd, char text[static HINTS_SIZE_MAX + 1])
{
        ssize_t n = fd < 0 ? 0 : pread_all(fd, text, HINTS_SIZE_MAX, 0);

        n = n < 0 ? 0 : n;
        text[n] = '\0';
        return n;
}

static void add_line(int fd, const struct blob *blob, const char *compression, const char *repository,
                     bool verified)
{
        char text[HINTS_SIZE_MAX + 1], line[sizeof(struct blob_hint) + 256];
        const size_t size = read_text(fd, text);
        size_t length = 0;

        /* A verified line also stands for one that was only told. */
        for (int level = 1; level >= (int) verified; level--) {
                length = snprintf(line, sizeof(line), "%s %" PRIu64 " %s %s %s\n", DIGEST_TEXT(&blob->digest),
                                  blob->size, compression, level ? "verified" : "told", repository ?: "-");
                if (length >= sizeof(line) || memmem(text, size, line, length))
                        return;
        }

        /* One write, so that the lines of several processes do not mix. A full or torn file starts afresh. */
        if ((size + length <= HINTS_SIZE_MAX && (size == 0 || text[size - 1] == '\n')) ||
            ftruncate(fd, 0) >= 0)
                (void) write_all(fd, line, length);
}

static void add(lamina_layer *layer, const struct manifest_layer *seen_as, const char *repository,
                bool blob_verified, bool table_verified)
{
        const enum layer_encoding encoding = manifest_layer_encoding(seen_as);
        const struct chunked_place *place = &seen_as->chunked;
        _cleanup_close_ int fd = -EBADF;
        char chunked[256];

        if (encoding == ENCODING_UNKNOWN || !seen_as->blob.has_digest ||
            seen_as->blob.size == BLOB_SIZE_UNKNOWN)
                return;

        fd = transfer_open_hints(layer, O_RDWR | O_CREAT | O_APPEND);
        if (fd < 0)
                return;

        add_line(fd, &seen_as->blob, compressions[encoding].name, repository, blob_verified);
        if (encoding != ENCODING_ZSTD || !chunked_place_is_set(place))
                return;

        /* Last, so that a push tries it first, and the table is not lost. */
        (void) snprintf(chunked, sizeof(chunked), "chunked,%s," CHUNKED_PART_FORMAT "," CHUNKED_PART_FORMAT,
                        DIGEST_TEXT(&place->table_digest), CHUNKED_PART_FIELDS(place->table),
                        CHUNKED_PART_FIELDS(place->split));
        add_line(fd, &seen_as->blob, chunked, repository, table_verified);
}

void blob_hints_add(lamina_layer *layer, const struct manifest_layer *seen_as, const char *repository,
                    bool verified)
{
        add(layer, seen_as, repository, verified, false);
}

void blob_hints_add_own(lamina_layer *layer, const struct manifest_layer *made_as, const char *repository)
{
        add(layer, made_as, repository, true, true);
}

static const char *parse_part(const char *text, char end, struct chunked_part *part)
{
        text = decimal_read(text, ':', &part->offset);
        text = decimal_read(text, ':', &part->compressed);
        return decimal_read(text, end, &part->size);
}

static bool parse_place(char *text, struct chunked_place *place)
{
        return strcmp(strsep(&text, ","), "chunked") == 0 && text &&
               digest_parse(strsep(&text, ","), &place->table_digest) &&
               parse_part(parse_part(text, ',', &place->table), '\0', &place->split);
}

bool blob_hint_parse(char *line, struct blob_hint *ret)
{
        const char *digest = strsep(&line, " "), *size = strsep(&line, " ");
        char *compression = strsep(&line, " "), *trust = strsep(&line, " ");
        struct blob_hint hint = { .blob = { .kind = BLOB_LAYER, .has_digest = true } };
        char *end;

        if (!line || strlen(line) >= sizeof(hint.repository) || !digest_parse(digest, &hint.blob.digest))
                return false;

        hint.blob.size = strtoull(size, &end, 10);
        for (size_t i = 0; i < ELEMENTSOF(compressions); i++)
                if (strcmp(compression, compressions[i].name) == 0)
                        hint.media_type = compressions[i].media_type;
        if (!hint.media_type && parse_place(compression, &hint.chunked))
                hint.media_type = compressions[ENCODING_ZSTD].media_type;
        if (*end || hint.blob.size > INT64_MAX || !hint.media_type)
                return false;

        hint.verified = strcmp(trust, "verified") == 0;
        text_copy(hint.repository, sizeof(hint.repository), line);
        *ret = hint;
        return true;
}

size_t blob_hints_read(lamina_layer *layer, struct blob_hint hints[static HINTS_MAX])
{
        _cleanup_close_ int fd = transfer_open_hints(layer, O_RDONLY);
        char text[HINTS_SIZE_MAX + 1];
        char *end = memrchr(text, '\n', read_text(fd, text));
        size_t n = 0;

        while (end && n < HINTS_MAX) {
                char *previous = memrchr(text, '\n', end - text);

                *end = '\0';
                n += blob_hint_parse(previous ? previous + 1 : text, &hints[n]);
                end = previous;
        }
        return n;
}
