/* SPDX-License-Identifier: Apache-2.0 */
/* Adding a layer that has a name. */
#pragma once

#include "core/entry.h"

struct new_layer {
        struct record record; /* with its name, kind, flags and source; the rest is filled in */
        unsigned slot_flags;
        const char *parent;
        slot_id parent_id;
        const struct lamina_label *labels;
        size_t n_labels;
        const struct lamina_init_file *init_files;
        size_t n_init_files;
};

int layer_add(lamina_store *store, struct new_layer *layer, lamina_layer **ret);

int create_layer(lamina_store *store, const char *name, const char *parent,
                 const struct lamina_create_options *options, lamina_layer **ret);
