/* SPDX-License-Identifier: Apache-2.0 */
/* Reaching any active layer's own files, whether or not it is mounted or has a size limit. */
#pragma once

#include "store/directory.h"

struct upper {
        char path[DIRECTORY_PATH_SIZE]; /* for openat() from `layers_fd`; may be absolute, through /proc */
        bool has_volume;
        int volume_fd;
};

/* The caller keeps the layer alive. `upper` starts zeroed, and its path is valid until upper_done(). */
int upper_open(lamina_store *store, slot_id id, struct upper *upper);
void upper_done(struct upper *upper);
