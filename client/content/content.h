/* SPDX-License-Identifier: Apache-2.0 */
/*
 * A committed layer's files. Only this folder knows where they are and in which form; the rest of the library
 * names a layer by its id. The caller keeps the layer alive.
 */
#pragma once

#include "base/stream.h"
#include "core/directory.h"
#include "core/entry.h"

/*
 * Steps down a chain: gives the layer that has the files of `*id`, which for an alias is its source, and
 * moves `*id` on to the one below. Returns 1, or 0 at the end. Sets no message for a layer that is lost,
 * -ENOENT, or for one that is marked as damaged, -EBADMSG, which is then in `ret`.
 */
int content_chain_next(const lamina_store *store, slot_id *id, struct entry *ret);

/* The tar that an imported layer came as, uncompressed, and its size. */
int content_write_tar(const lamina_store *store, slot_id id, struct sink *sink);
int content_write_tar_of_form(const lamina_store *store, slot_id id, bool shared, struct sink *sink);
int content_tar_size(const lamina_store *store, slot_id id, uint64_t *ret);

/* Compares an imported layer's files with its DiffID. -EBADMSG if they differ. Changes nothing. */
int content_verify(lamina_store *store, slot_id id);
int content_verify_form(const lamina_store *store, const struct entry *layer, bool shared);

/* A look that is cheap enough for each pull of an image that is there already. */
bool content_is_present(const lamina_store *store, slot_id id);

/* Whether a layer of any kind lacks something that it should have, and if so its path from `layers_fd`. */
bool content_missing(const lamina_store *store, const struct entry *layer,
                     char ret[static DIRECTORY_PATH_SIZE]);

/* What the directory `name` in layers/ seems to be, where no record tells. */
enum content_guess {
        CONTENT_NONE,
        CONTENT_WRITABLE, /* an active layer, or a sealed one: the only copy of someone's work */
        CONTENT_COMMITTED,
};

enum content_guess content_guess(const lamina_store *store, const char *name);

/* Whether the layer of such a directory has the shared form. */
bool content_guess_shared(const lamina_store *store, slot_id id);

/* Whether such a directory holds a layer that can be imported again. */
bool content_is_imported(const lamina_store *store, const char *name);

/* Healing a shared file mends all its layers. This takes the mark off those, for a caller who owns none. */
void content_clear_healed(lamina_store *store);

/* The rest are for the layer's owner. */

int content_flush(lamina_store *store, const struct entry *entry);
int content_flush_form(lamina_store *store, const struct entry *entry, bool shared);

/* Gives the layer `id` the files of the caller's finished, unpublished layer `fresh`. */
int content_replace(lamina_store *store, slot_id id, slot_id fresh, bool fresh_is_flushed);

/* Sets and clears the flags of its record that say how far its files can be trusted, and tells watchers. */
int content_set_flags(lamina_store *store, slot_id id, uint32_t set, uint32_t clear);
