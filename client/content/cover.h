/* SPDX-License-Identifier: Apache-2.0 */
/*
 * A mount shows a directory with the attributes that its topmost tree gives it. So a directory that Lamina
 * itself puts over one of the image's, as an upper directory's root or in an init layer, must have all of
 * that one's.
 */
#pragma once

#include "core/store.h"
#include "unpack/inode.h"

/* Reads the root of the tree `lower`, a path from `layers_fd`. With NULL it leaves `below` zeroed. */
int cover_read_root(const lamina_store *store, const char *lower, struct inode *below);

/* Gives the open directory `fd` the owner, mode, xattrs and time of `below`. If that is zeroed: ours, and
 * 0755. */
int cover_apply(const struct inode *below, int fd);
