/* SPDX-License-Identifier: Apache-2.0 */
/* The manifests and indexes that an image came as: files in its directory, which its record lists. */
#pragma once

#include "core/provenance.h"

#define DOCUMENT_SIZE_MAX (4 << 20)

/* As lamina_image_add_manifest(). */
int image_add_manifest(lamina_store *store, slot_id id, struct bytes manifest,
                       const struct lamina_manifest_options *options);

/* Steps through the images that list a manifest or an index, from a cursor of 0. Reads the segment alone. */
slot_id image_document_next_holder(const lamina_store *store, const struct digest *digest, uint64_t *cursor);

/* Reads and verifies one image's copy. `ret_size` may be NULL. */
int image_document_read(const lamina_store *store, slot_id id, const struct digest *digest, char **ret,
                        size_t *ret_size);
