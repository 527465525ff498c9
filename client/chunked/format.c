/* SPDX-License-Identifier: Apache-2.0 */
#include "chunked/format.h"

#include "base/decimal.h"
#include "common/cleanup.h"

/* Reads exactly `n` numbers that colons part. */
static bool parse_numbers(const char *text, uint64_t *numbers, size_t n)
{
        for (size_t i = 0; i < n; i++)
                text = decimal_read(text, i + 1 < n ? ':' : '\0', &numbers[i]);
        return text;
}

struct chunked_place chunked_place_parse(const json_t *annotations, uint64_t blob_size)
{
        const char *digest = json_member_text(annotations, CHUNKED_TABLE_DIGEST);
        struct chunked_place place;
        uint64_t table[4], split[3];

        if (!digest || !digest_parse(digest, &place.table_digest) ||
            !parse_numbers(json_member_text(annotations, CHUNKED_TABLE_POSITION), table, ELEMENTSOF(table)) ||
            !parse_numbers(json_member_text(annotations, CHUNKED_SPLIT_POSITION), split, ELEMENTSOF(split)))
                return (struct chunked_place){ 0 };

        place.table = (struct chunked_part){ table[0], table[1], table[2] };
        place.split = (struct chunked_part){ split[0], split[1], split[2] };
        if (table[3] != CHUNKED_TABLE_TYPE || place.table.compressed == 0 || place.split.compressed == 0 ||
            place.table.offset + place.table.compressed > place.split.offset || blob_size > INT64_MAX ||
            place.split.offset + place.split.compressed > blob_size)
                return (struct chunked_place){ 0 };
        return place;
}
