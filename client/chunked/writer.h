/* SPDX-License-Identifier: Apache-2.0 */
/* Compressing a tar as zstd:chunked. */
#pragma once

#include "chunked/format.h"
#include "tar/reader.h"

struct chunked_result {
        struct chunked_place place;
        char obstacle[512]; /* why the place is not set: raw text, with an entry's name in it */
};

/*
 * The same tar always gives the same bytes. podman fails on a table that it cannot match with the tar, so a
 * tar that has no sound one, or is past the limits, becomes ordinary zstd.
 */
int chunked_write(struct tar_input *tar, struct sink *output, struct chunked_result *ret);
