/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Turning a stack into what overlayfs takes: directories, and below them at most one image. So the shared
 * layers at the bottom of a stack are mounted as one flattened image. Any other shared layer is unpacked, and
 * so is each of them where the kernel cannot mount the form, or the caller needs lasting directories.
 */
#pragma once

#include "content/stack.h"

enum mountable_use {
        MOUNTABLE_HERE,        /* for a mount that this process makes now */
        MOUNTABLE_MAPPED,      /* the same, but the image's mount will be given an id map */
        MOUNTABLE_DIRECTORIES, /* for someone else's mounts */
};

/*
 * Verifies what a reboot has put in doubt, and unpacks what must be. That stays while the caller keeps the
 * layer. The caller owns neither the layer nor any below it.
 */
int mountable_prepare(lamina_store *store, const struct entry *layer, enum mountable_use use);

/*
 * Then replaces each image in the layer's stack. Returns 1 if the lowest tree is now a flattened image, whose
 * stubs lead to DATA_TREE_PATH. Its mount is then in `*ret_fd`, and must be kept until the overlay exists.
 * `owned` is the layer that the caller owns, or 0.
 */
int mountable_resolve(lamina_store *store, slot_id owned, struct stack *stack, enum mountable_use use,
                      int *ret_fd);
