/* SPDX-License-Identifier: Apache-2.0 */
/* The steps of chunked_contents_read(), in their order. Each reads its text to the end. */
#pragma once

#include "chunked/contents.h"
#include "chunked/json-scan.h"

/* Fills the files, but for their positions. Their frames must end by `limit`. */
int chunked_parse_table(struct json_scan *scan, uint64_t limit, struct chunked_contents *contents,
                        struct digest *ret_split_digest);

/* Fills the rest, and checks that the tar's headers put each file where the tar-split does. */
int chunked_parse_split(struct json_scan *scan, struct chunked_contents *contents);
