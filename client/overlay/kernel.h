/* SPDX-License-Identifier: Apache-2.0 */
/* Asking the kernel for an overlay. Knows nothing of who else uses it. */
#pragma once

#include "overlay/stack.h"

/* Paths are from the store's `layers_fd`. */
struct overlay {
        const char *source; /* what the mount table shows */
        const struct stack *lowers;
        const char *upper; /* NULL for a read-only overlay */
        const char *work;
        bool is_volatile;
        const char *selinux_label;
        const char *scratch; /* a directory that an old kernel needs to have it mounted on for a moment */
};

/* Makes a new superblock, and returns a descriptor of a detached mount of it. */
int overlay_create(const lamina_store *store, const struct overlay *overlay);

/* Returns 1 if some superblock, in any namespace or none, still uses `upper`, and 0 if none does. */
int overlay_is_live(const lamina_store *store, const char *upper);

/*
 * An absolute path for mount calls, which refuse descriptors from before an unshare() and strings of more
 * than 255 bytes. It has nothing in it that an option would have to escape.
 */
char *overlay_path(const lamina_store *store, const char *path, char buffer[static 256]);

#define OVERLAY_PATH(store, path) overlay_path(store, path, (char[256]){ 0 })
