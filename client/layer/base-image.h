/* SPDX-License-Identifier: Apache-2.0 */
/*
 * A layer's base image: the one whose platform and settings carry over to whatever is made of the layer.
 *
 * A layer that was made from an image notes it, and core/kept-config.h keeps its config. An imported layer
 * stands for the image whose top it is. Where several images qualify, nothing here chooses: it gives
 * -ENOTUNIQ.
 */
#pragma once

#include "core/resolve.h"

/* What a new layer's record notes. */
struct base_note {
        slot_id image;
        uint32_t flags; /* RECORD_SEVERAL_IMAGES or RECORD_NO_IMAGE */
};

struct base_note base_image_choose(const lamina_store *store, const struct resolved *parent);

/* Notes the base of an imported layer, which may have been imported from another before. The caller holds
 * both. */
int base_image_note(lamina_store *store, slot_id layer, struct base_note note);

/* The one image whose top is `layer`, or 0. */
int base_image_on(const lamina_store *store, slot_id layer, slot_id *ret);

/* Reads the segment alone. The image is 0 for none, and may have been removed. */
int base_image_find(const lamina_store *store, slot_id layer, slot_id *ret_image, slot_id *ret_keeper);

/* The config of an image that base_image_find() gave, for free(). -ESTALE if it is lost. `ret_size` may be
 * NULL. */
int base_config_read_found(const lamina_store *store, slot_id image, slot_id keeper, char **ret,
                           size_t *ret_size);

/* Both steps. Gives NULL for a layer without a base image. */
int base_config_read(const lamina_store *store, slot_id layer, char **ret, size_t *ret_size);

/* The same for a new image of an imported layer, which takes nothing from those that have the same top. */
int base_config_read_below(const lamina_store *store, slot_id layer, char **ret, size_t *ret_size);
