/* SPDX-License-Identifier: Apache-2.0 */
/* Getting a layer's tree as a detached mount, with never a second superblock on one upper directory. */
#pragma once

#include "core/entry.h"

#define MOUNT_RESTRICTIONS                                                                                   \
        (LAMINA_MOUNT_READ_ONLY | LAMINA_MOUNT_NOSUID | LAMINA_MOUNT_NODEV | LAMINA_MOUNT_NOEXEC)

/* A hash of the options that belong to the superblock, so that only mounts that agree on them share one. */
uint64_t detached_variant(const lamina_store *store, slot_id layer,
                          const struct lamina_mount_options *options);

/*
 * Whether only the layer's owner may call detached_open(). A handle is enough where that only reads a
 * committed layer, as the mount of a child does.
 */
bool detached_needs_owner(const lamina_store *store, const struct entry *layer,
                          const struct lamina_mount_options *options);

/* Returns a descriptor of a detached mount, with the options' flags applied. */
int detached_open(lamina_store *store, const struct entry *layer, const struct lamina_mount_options *options);

/*
 * For the owner of an active layer that has its directories, no size limit and no recorded mount. -EBUSY if a
 * mount that Lamina made can still write to it.
 */
int detached_refuse_live(lamina_store *store, slot_id id);
