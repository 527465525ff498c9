/* SPDX-License-Identifier: Apache-2.0 */
/*
 * zstd:chunked: a layer's blob in which each file's content has zstd frames of its own, so that it can be
 * fetched alone. Three skippable frames end the blob:
 *
 *      table       JSON, compressed: for each file its digest, and where its frames are
 *      tar-split   lines of JSON, compressed: all bytes of the tar that are no file's content
 *      footer      where those two are; not read here, since nothing authenticates it
 *
 * The manifest's annotations give the table's digest, and the table gives the tar-split's.
 */
#pragma once

#include <inttypes.h>

#include "base/digest.h"
#include "base/json.h"

#define CHUNKED_ANNOTATION(name) "io.github.containers.zstd-chunked." name
#define CHUNKED_TABLE_DIGEST CHUNKED_ANNOTATION("manifest-checksum")
#define CHUNKED_TABLE_POSITION CHUNKED_ANNOTATION("manifest-position") /* OFFSET:COMPRESSED:SIZE:TYPE */
#define CHUNKED_SPLIT_POSITION CHUNKED_ANNOTATION("tarsplit-position") /* OFFSET:COMPRESSED:SIZE */

#define CHUNKED_SKIPPABLE_MAGIC UINT32_C(0x184d2a50) /* little-endian, as is the length after it */
#define CHUNKED_FOOTER_MAGIC "GNUlInUx"
#define CHUNKED_TABLE_TYPE 1
#define CHUNKED_TABLE_VERSION 1
#define CHUNKED_SPLIT_FILE 1    /* a line that stands for an entry's content */
#define CHUNKED_SPLIT_SEGMENT 2 /* a line with bytes of the tar */

/* docs/limits.md lists these. The first two hold both compressed and not. */
#define CHUNKED_TABLE_MAX (256 << 20)
#define CHUNKED_SPLIT_MAX (1 << 30)
#define CHUNKED_STRING_MAX (16 << 20)   /* one JSON string of either */
#define CHUNKED_FRAMING_MAX (128 << 20) /* the tar-split's bytes as they are kept, without runs of zeros */
#define CHUNKED_FILES_MAX 1000000

/* The table or the tar-split in the blob, past the header of its skippable frame. */
struct chunked_part {
        uint64_t offset, compressed, size;
};

#define CHUNKED_PART_FORMAT "%" PRIu64 ":%" PRIu64 ":%" PRIu64
#define CHUNKED_PART_FIELDS(part) (part).offset, (part).compressed, (part).size

/* What a layer's annotations say. All zeros for a layer that has none that can be used. */
struct chunked_place {
        struct digest table_digest; /* of its compressed bytes */
        struct chunked_part table, split;
};

static inline bool chunked_place_is_set(const struct chunked_place *place)
{
        return place->table.compressed > 0;
}

/* Gives zeros unless the annotations, which may be NULL, are all there and fit a blob of this size. */
struct chunked_place chunked_place_parse(const json_t *annotations, uint64_t blob_size);
