/* SPDX-License-Identifier: Apache-2.0 */
/* Writing an index of the images of several platforms. */
#pragma once

#include "image/manifest-writer.h"

struct index_member {
        const struct manifest *image;
        struct document manifest; /* as it is published */
};

/* Refuses images that no client could choose among. Does not look at the members' manifests. */
int index_check(const struct index_member *members, size_t n);

/* The index that all of the images came with, or NULL. */
const struct document *index_original(const struct index_member *members, size_t n);

/*
 * Whether `index` lists these manifests and no other image. `ret_others` then gets an array of the
 * descriptors of what else it lists, such as attestations.
 */
int index_matches(const json_t *index, const struct index_member *members, size_t n, json_t **ret_others);

const char *index_media_type(const json_t *index);

/* Keeps what `original`, which may be NULL, says of itself and of these images. */
int index_write(const struct index_member *members, size_t n, const json_t *original, enum dialect dialect,
                struct document *ret);
