/* SPDX-License-Identifier: Apache-2.0 */
/* As unpack/inode.h, for the files of a metadata image. */
#pragma once

#include "erofs/image-reader.h"
#include "unpack/inode.h"

/* Fills `inode`, which starts as zeros and may be reused. */
int image_inode_read(struct erofs_reader *reader, const struct erofs_inode *found, struct inode *inode);

/* Returns 1 for a directory that hides the ones below it. */
int image_inode_is_opaque(struct erofs_reader *reader, const struct erofs_inode *found);
