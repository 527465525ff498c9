/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The mounts through which overlayfs is shown a layer's trees, where the store's own mount will not do: for
 * an id map, and for a size limit. An overlay keeps copies, so they are needed only until it exists.
 */
#pragma once

#include "core/entry.h"

struct staged_mount {
        int fd;
        bool attached;
        char path[48]; /* of the directory that holds what layers/, or the layer's directory, would */
};

struct stage {
        const lamina_store *store; /* NULL where nothing is staged */
        slot_id id;
        struct staged_mount layers;
        struct staged_mount volume;
};

/*
 * For the layer's owner, once it has a directory. `stage` starts zeroed. A plain layer costs nothing.
 * `image_fd` is the mount of its flattened image, if it has one, and gets the id map too.
 */
int stage_open(const lamina_store *store, const struct entry *layer,
               const struct lamina_mount_options *options, int image_fd, struct stage *stage);
void stage_done(struct stage *stage);
