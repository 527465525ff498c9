/* SPDX-License-Identifier: Apache-2.0 */
/* --mount: other images and layers inside a job's tree. Functions that give an int return 0 or an exit
 * status. */
#pragma once

#include "laminactl.h"

struct extra_mount {
        char *ref;
        char *place;
        bool read_only;
        uint64_t layer_id; /* 0 until it is mounted */
        lamina_mountpoint *mountpoint;
        int attached_fd; /* its copy in the tree */
};

struct extra_mounts {
        struct extra_mount *items;
        size_t n;
};

int extra_mounts_parse(const struct cli *cli, struct extra_mounts *ret);
void extra_mounts_free(struct extra_mounts *mounts);

/* They get the id map, the label and the restrictions of `options`, the job's own. */
int extra_mounts_attach(struct extra_mounts *mounts, lamina_store *store, const char *tree,
                        const struct lamina_mount_options *options);

/* Also after a failure of the above. */
void extra_mounts_detach(struct extra_mounts *mounts);

/* After that: fails if a layer that the job could write to has lost writes. */
int extra_mounts_check_writes(const struct extra_mounts *mounts, lamina_store *store);
