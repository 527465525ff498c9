/* SPDX-License-Identifier: Apache-2.0 */
/* Asking the kernel for an overlay. Knows nothing of who else uses it. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* The longest path from layers/ that these take, with its NUL. */
#define OVERLAY_MEMBER_SIZE 64

/* Where a store's trees are, and how they are marked. */
struct overlay_home {
        const char *root;
        int layers_fd;
        bool user_xattr;
};

/* Paths that are not absolute are from `home.layers_fd`, or from `layers` if that is set. */
struct overlay {
        struct overlay_home home;
        const char *source;        /* what the mount table shows */
        const char *layers;        /* another mount of layers/ */
        const char *lower_layers;  /* failing that, one that the lower trees alone may be taken from */
        const char *const *lowers; /* the topmost first */
        size_t n_lowers;
        const char *data; /* where the stubs of the lowest tree lead, or NULL. Never taken from `layers`. */
        const char *const *more_data; /* NULL, or up to a NULL where to look for what `data` lacks */
        const char *upper;            /* NULL for a read-only overlay */
        const char *work;
        bool is_volatile;
        const char *selinux_label;
        const char *scratch; /* a directory that an old kernel needs to have it mounted on for a moment */
};

/* Makes a new superblock, and returns a descriptor of a detached mount of it. */
int overlay_create(const struct overlay *overlay);

/* Whether the kernel has the options of Linux 6.8, and $LAMINA_LEGACY_MOUNT does not ask to do without. */
bool overlay_has_new_options(void);

/* Whether overlayfs takes its trees from a mount that is attached nowhere, such as this one. */
bool overlay_takes_detached(int mount_fd);

/* Returns a descriptor of a detached and private mount of the store. Sets no message. */
int overlay_clone_store(struct overlay_home home);

/* Returns 1 if some superblock, in any namespace or none, still uses its upper directory, and 0 if none does.
 */
int overlay_is_live(const struct overlay *overlay);

/*
 * An absolute path for mount calls, which refuse descriptors from before an unshare() and strings of more
 * than 255 bytes. It has nothing in it that an option would have to escape.
 */
char *overlay_path(struct overlay_home home, const char *path, char buffer[static 256]);

/* The same for one of an overlay's trees. */
const char *overlay_tree_path(const struct overlay *overlay, const char *path, char buffer[static 256]);

#define OVERLAY_TREE_PATH(overlay, path) overlay_tree_path(overlay, path, (char[256]){ 0 })
#define OVERLAY_PATH(home, path) overlay_path(home, path, (char[256]){ 0 })
