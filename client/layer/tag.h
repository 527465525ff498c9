/* SPDX-License-Identifier: Apache-2.0 */
/* Tags: names that link to an image. All of Docker's spellings of a name are one tag, which keeps its first.
 */
#pragma once

#include "core/provenance.h"

/* Refuses a tag that could not be set, so that this is said before slow work and not after. */
int tag_check_usable(const lamina_store *store, const char *name);

/* The same, and refuses a name with a digest that `provenance`, which may be NULL, does not have. */
int tag_check(const lamina_store *store, const char *name, const struct provenance *provenance);

/* Creates or moves a tag. Flushes its record, but not the image's layers. The caller keeps the image alive.
 */
int tag_set(lamina_store *store, slot_id image, const char *name);

/* The same for a tag that comes with a manifest, which the image lists. */
int tag_set_with(lamina_store *store, slot_id image, const char *name, const struct provenance *provenance);

/* Gives the image that `ref` stands for a name that has been checked, and flushes its layers. */
int tag_ref(lamina_store *store, const char *ref, const char *name);

/* -ENOENT, with no message, if the tag is gone or no longer names `image`. */
int tag_drop(lamina_store *store, slot_id id, slot_id image, enum delete_pace pace);
