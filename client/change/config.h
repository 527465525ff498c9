/* SPDX-License-Identifier: Apache-2.0 */
/* The config of a committed image. */
#pragma once

#include "base/digest.h"

struct config_change {
        const struct digest *diff_ids; /* of the whole new stack, the lowest first */
        size_t n_layers;
        int64_t time;        /* seconds */
        const char *comment; /* may be NULL */
};

/* Keeps all of `parent`, which may be NULL, but its layers, history and time. The result is for free(). */
int config_extend(const char *parent, size_t parent_size, const struct config_change *change, char **ret,
                  size_t *ret_size);
