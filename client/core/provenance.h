/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Provenance: the manifest that an image came as, and the index that led to it.
 *
 * An image is named by its config, so one image may come as several manifests. Its record lists them, the
 * latest last, each with the repository that it came from. A tag's record has the one that the tag came with.
 * The first release moves a tag and passes that field on, so it counts only if the tag's image lists it too.
 *
 * All here reads the segment alone. layer/image-documents.h has the bytes, and the writing.
 */
#pragma once

#include <string.h>

#include "core/entry.h"

/* A digest of zeros stands for none. */
struct provenance {
        struct digest manifest;
        struct digest index;
};

/* As it lies in an image's record. */
struct provenance_item {
        struct provenance provenance;
        char repository[]; /* REGISTRY/REPOSITORY; empty for an archive */
};

static inline size_t provenance_item_size(const struct provenance_item *item)
{
        return sizeof(*item) + strlen(item->repository) + 1;
}

/* The item after `previous`, or with NULL the first. The record comes from entry_load(). */
const struct provenance_item *provenance_next(const struct record *image,
                                              const struct provenance_item *previous);

static inline bool provenance_equal(const struct provenance *a, const struct provenance *b)
{
        return memcmp(a, b, sizeof(*a)) == 0;
}

/* Whether `digest` is that of its manifest or its index. */
bool provenance_has(const struct provenance *provenance, const struct digest *digest);

/* Writes an empty string for none. */
char *provenance_format(const struct digest *digest, char buffer[static LAMINA_DIGEST_SIZE]);

/* The text, valid to the end of the enclosing block. */
#define PROVENANCE_TEXT(digest) provenance_format((digest), (char[LAMINA_DIGEST_SIZE]){ 0 })

/* What a tag's record says, which may be stale. */
struct provenance provenance_in_tag(const struct record *tag);

/* Whether a tag of the image came with it. */
bool provenance_is_tagged(const lamina_store *store, slot_id image, const struct provenance *provenance);

/*
 * The provenance of an image as `ref`, which may be NULL, names it. `tag` is the tag that the ref found, or
 * 0. With a digest in the ref it is the latest that has this digest. Else it is the tag's, or the image's
 * latest. -ENOENT, with no message, if the image is gone or the tag has moved.
 */
int provenance_of(const lamina_store *store, slot_id image, slot_id tag, const char *ref,
                  struct provenance *ret);

/* The image that came as REPOSITORY@DIGEST, or 0. */
slot_id provenance_find_image(const lamina_store *store, const char *name);
