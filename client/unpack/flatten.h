/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Merging the metadata images of a chain into one, with no whiteouts and no opaque directories. overlayfs
 * follows a stub to its data only in the lowest layer of a mount, so a chain can have just one image there.
 */
#pragma once

#include "unpack/unpack.h"

/* Writes the image to the empty file `fd`. All of `trees` are images. -EBADMSG if one is damaged. */
int flatten(const struct lower_trees *trees, int fd);
