/* SPDX-License-Identifier: Apache-2.0 */
/* An entry's directory, layers/ID, or layers/vID if it is volatile. records/format.h lists its members. */
#pragma once

#include "core/store.h"
#include "kernel/overlay.h"

#define DIRECTORY_PATH_SIZE OVERLAY_MEMBER_SIZE

static inline struct overlay_home directory_home(const lamina_store *store)
{
        return (struct overlay_home){ store->root, store->layers_fd, store->rootless };
}

/* A path from `layers_fd`, in a form that mount calls take. */
#define MOUNT_PATH(store, path) OVERLAY_PATH(directory_home(store), path)

/* The path from `layers_fd` of `member`, or with NULL of the directory. The caller keeps the entry alive. */
char *directory_path(const lamina_store *store, slot_id id, const char *member,
                     char buffer[static DIRECTORY_PATH_SIZE]);

#define DIRECTORY_PATH(store, id, member) directory_path(store, id, member, (char[DIRECTORY_PATH_SIZE]){ 0 })

/* The id that a name in layers/ stands for, or 0. The place of a tmpfs counts as a volatile directory. */
slot_id directory_parse(const char *name, bool *ret_volatile);

/* Returns a descriptor of `member`, or with NULL of the directory. */
int directory_open_member(const lamina_store *store, slot_id id, const char *member);

/* Whether `member` exists, with the S_IF type `type`. */
bool directory_has(const lamina_store *store, slot_id id, const char *member, mode_t type);

/* The rest are for the entry's owner. */

/* Makes the directory unless it exists. */
int directory_make(lamina_store *store, slot_id id);

/* The same for a directory in it, by its path from `layers_fd`. */
int directory_make_member(const lamina_store *store, const char *path, mode_t mode);

/* -EAGAIN, with no message, after `budget` entries. */
int directory_remove(lamina_store *store, slot_id id, uint64_t budget);

/* Deletes only the data files that it has in the shared form, by the name of its directory. Sets no message.
 */
int directory_remove_data(const lamina_store *store, const char *name, uint64_t budget);

/* All of it by name, also for a directory that has no entry. Detaches what is mounted on its `mnt*`. */
int directory_remove_named(const lamina_store *store, const char *name, uint64_t budget);

/* Only detaches those, in the directory `name` of `dir_fd`. Sets no message. */
int directory_detach_mounts(int dir_fd, const char *name);

/* Whether the filesystem of these directories has next to no blocks or inodes left. */
bool directory_disk_is_full(const lamina_store *store);
