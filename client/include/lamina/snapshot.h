/* SPDX-License-Identifier: Apache-2.0 */
/* For engines that mount and fill layers themselves, as containerd does. */
#pragma once

#include <lamina/common.h>

LAMINA_BEGIN_DECLS

struct lamina_directories {
        const char *upper; /* NULL unless the layer is active */
        const char *work;
        const char *const *lowers; /* the topmost first */
        size_t n_lowers;
        uint64_t user_xattr; /* whether a mount needs overlayfs's userxattr option */
};

/*
 * Gives the absolute paths of the directories that make up a layer, in one allocation for free(), and makes
 * them if need be. They never move while the layer exists. Lamina does not know of mounts made from them.
 * Through the service, the paths are as the service sees them.
 */
LAMINA_API int lamina_layer_directories(lamina_layer *layer, struct lamina_directories **ret);

struct lamina_snapshot_options {
        uint64_t struct_size;
        uint64_t flags;
        const struct lamina_label *labels;
        size_t n_labels;
};

/*
 * Turns an active layer that is neither mounted nor volatile into a committed one, in place: flushes its
 * files, then in one atomic step gives it `name` and the labels of `options`. It keeps its id, and has no
 * DiffID or ChainID.
 */
LAMINA_API int lamina_seal(lamina_layer *layer, const char *name,
                           const struct lamina_snapshot_options *options);

/*
 * Creates a committed layer that shows the tree of the committed layer `source_id`, and keeps that layer
 * alive, without a copy. `parent`, which may be NULL, is only recorded as its parent.
 */
LAMINA_API int lamina_alias(lamina_store *store, const char *name, const char *parent, uint64_t source_id,
                            const struct lamina_snapshot_options *options);

/* The bytes and inodes that a layer's own files take. Walks an active layer, unless it has a size limit. */
LAMINA_API int lamina_usage(lamina_store *store, uint64_t id, uint64_t *ret_size, uint64_t *ret_inodes);

LAMINA_END_DECLS
