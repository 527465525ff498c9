/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Copying files between the host and a layer that a job may be changing. A path in a layer is resolved as if
 * the layer were `/`. Below the two named paths the copy goes from descriptor to descriptor, and on the host
 * it follows no link, since an earlier copy may have brought that out of a layer.
 */
#pragma once

#include <stdbool.h>

struct copy_side {
        int root_fd; /* of a layer's tree; AT_FDCWD for the host */
        const char *path;
        const char *text; /* as the user gave it */
};

struct copy_options {
        bool archive; /* keep owners, extended attributes, set-id bits and devices */
        bool follow;  /* the source's last name, if it is a link */
};

/* Returns an exit status. After a failure it goes on with the other files. */
int copy_tree(const struct copy_side *source, const struct copy_side *target, struct copy_options options);
