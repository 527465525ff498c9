/* SPDX-License-Identifier: Apache-2.0 */
/* The configs that Lamina writes, and what it reads in those of others. */
#pragma once

#include "core/entry.h"

struct config_change {
        const struct digest *diff_ids; /* of the whole new stack, the lowest first */
        size_t n_layers;
        int64_t time;        /* seconds */
        const char *comment; /* may be NULL */
};

/* Keeps all of `parent`, which may be NULL, but its layers, history and time. The result is for free(). */
int config_extend(const char *parent, size_t parent_size, const struct config_change *change, char **ret,
                  size_t *ret_size);

/*
 * The config for an image of the imported layer `top`, or of none: `base` with these layers, or a minimal one
 * if `base` is empty. It takes no time from the clock, so the same layers give the same image. Reads the
 * segment alone.
 */
int config_for_layer(const lamina_store *store, slot_id top, struct bytes base, char **ret, size_t *ret_size);

/* As lamina_image_platform(). A config that cannot be read states none. */
char *config_platform(struct bytes config, char buffer[static LAMINA_PLATFORM_SIZE]);
