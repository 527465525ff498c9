/* SPDX-License-Identifier: Apache-2.0 */
/* Images: a config, kept in a file, and a link to a top layer. */
#pragma once

#include "core/kept-config.h"

/* Checks the store, and that `id` is an image that has not been removed. */
int image_find(const lamina_store *store, slot_id id, struct entry *ret);

int image_read_config(const lamina_store *store, slot_id id, char **ret, size_t *ret_size);
int image_read_platform(const lamina_store *store, slot_id id, char *ret);

int image_create(lamina_store *store, lamina_layer *top, const void *config, size_t config_size,
                 uint64_t flags, uint64_t *ret_id);

/*
 * As image_create(), but gives a handle on the image. Without `pin` the image goes with that handle
 * unless it is tagged first, so that an import that is killed or fails leaves nothing.
 */
int image_add(lamina_store *store, lamina_layer *top, const void *data, size_t size, bool pin,
              lamina_layer **ret);

struct image_traits {
        bool pin;
        uint32_t origin; /* RECORD_UNPUSHED, RECORD_IN_REGISTRY or 0 */
        const struct lamina_label *labels;
        size_t n_labels;
        const struct entry *checkpoint_of; /* the layer; NULL for any other image */
};

/* The same, and the image has these from the moment that it shows. One that exists already gains them. */
int image_add_with(lamina_store *store, lamina_layer *top, struct bytes config,
                   const struct image_traits *traits, lamina_layer **ret);

/* Notes that a registry has it. */
int image_set_pushed(lamina_store *store, slot_id id);

/* As image_add() without a pin, and with the settings of the config `base`, which may be empty. */
int image_derive(lamina_store *store, lamina_layer *top, struct bytes base, lamina_layer **ret);
