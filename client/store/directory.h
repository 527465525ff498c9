/* SPDX-License-Identifier: Apache-2.0 */
/*
 * An entry's directory, layers/ID, or layers/vID if it is volatile. It holds:
 *
 *      fs          a layer's own files; an active layer's upper directory
 *      work        overlayfs's, for an active layer. Made last, so it vouches for `fs`.
 *      init        an active layer's init layer
 *      tar, record an imported layer's reassembly record, and a spare copy of its record
 *      config      an image's
 *      mnt*        where it is mounted inside the store
 */
#pragma once

#include "archive/unpack.h"
#include "store/store.h"

#define LAYER_WORK "work"
#define LAYER_INIT "init"
#define LAYER_SPARE_RECORD "record"
#define LAYER_MOUNT "mnt"
#define IMAGE_CONFIG "config"

#define DIRECTORY_PATH_SIZE 64

/* The path from `layers_fd` of `member`, or with NULL of the directory. The caller keeps the entry alive. */
char *directory_path(const lamina_store *store, slot_id id, const char *member,
                     char buffer[static DIRECTORY_PATH_SIZE]);

#define DIRECTORY_PATH(store, id, member) directory_path(store, id, member, (char[DIRECTORY_PATH_SIZE]){ 0 })

/* The id that a name in layers/ stands for, or 0. */
slot_id directory_parse(const char *name, bool *ret_volatile);

/* Returns a descriptor of `member`, or with NULL of the directory. */
int directory_open_member(const lamina_store *store, slot_id id, const char *member);

/* The rest are for the entry's owner. */

/* Makes the directory unless it exists. */
int directory_make(lamina_store *store, slot_id id);

/* Makes an active layer's `fs` and `work`, whole, unless they are. `lower` is the tree below it, or NULL. */
int directory_prepare(lamina_store *store, slot_id id, const char *lower);

/* -EAGAIN, with no message, after `budget` entries. */
int directory_remove(lamina_store *store, slot_id id, uint64_t budget);

/* The same by name, also for a directory that has no entry. Detaches what is mounted on its `mnt*`. */
int directory_remove_named(const lamina_store *store, const char *name, uint64_t budget);
