/* SPDX-License-Identifier: Apache-2.0 */
/* Reaching any active layer's own files, whether or not it is mounted or has a size limit. */
#pragma once

#include "base/tree.h"
#include "core/directory.h"
#include "core/entry.h"

/* Paths from `layers_fd`, unless they are absolute. */
struct upper_paths {
        char tree[DIRECTORY_PATH_SIZE];
        char work[DIRECTORY_PATH_SIZE];
};

/* For an overlay. `volume` is where the filesystem of a layer with a size limit is mounted, or NULL. */
void upper_locate(const lamina_store *store, slot_id id, const char *volume, struct upper_paths *ret);

/* For the layer's owner: makes both directories, whole, unless they are. `lower` is the tree below, or NULL.
 */
int upper_prepare(lamina_store *store, slot_id id, const char *lower);

/* For the owner of a new layer with a size limit, on the disk or in memory, before its record is saved. */
int upper_create_filesystem(lamina_store *store, slot_id id, const struct record *record);

int upper_usage(const lamina_store *store, const struct entry *layer, struct tree_usage *ret);

/* For a layer with no size limit, whose files take about `usage`. */
int upper_flush(const lamina_store *store, slot_id id, const struct tree_usage *usage);

/* `path` is empty for a layer that was never mounted, where the filesystem is read-only. */
struct upper {
        char path[DIRECTORY_PATH_SIZE]; /* for openat() from `layers_fd`; may be absolute, through /proc */
        char init[DIRECTORY_PATH_SIZE]; /* the tree of its init layer; empty for none */
        bool has_volume;
        int volume_fd;
};

/* The caller keeps the layer alive. `upper` starts zeroed, and its path is valid until upper_done(). */
int upper_open(lamina_store *store, slot_id id, struct upper *upper);
void upper_done(struct upper *upper);
