/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The config of a removed image, kept for the layers that were made from it.
 *
 * Such a layer only notes the image's id, so that creating one costs nothing more. Each image's config has a
 * hard link in the directory of its top layer, which those layers keep alive. The image's deleter removes the
 * link unless a layer needs it. A creator links to the top layer and then looks at the image; a deleter
 * condemns the image and then searches the links. So one of them sees the other.
 */
#pragma once

#include "core/entry.h"

#define IMAGE_CONFIG_MAX ((size_t) 16 << 20)

/* For an image's owner, once its config is written. Sets no message. */
int kept_config_link(const lamina_store *store, slot_id image, slot_id keeper);

/* For an image's deleter, before the tombstone. Also drops other images' configs that no layer needs any
 * more. */
int kept_config_bequeath(lamina_store *store, const struct entry *image);

/* An image without layers has no top layer, so each layer that is made from it keeps the config itself. */
int kept_config_adopt(lamina_store *store, slot_id layer, slot_id image);

/* -EBADMSG unless `config` has the image's digest. A removed image has no digest left, so its config passes.
 */
int kept_config_verify(const lamina_store *store, slot_id image, struct bytes config);

/* Reads the config from the image, or else from `keeper`'s directory. Sets no message. */
int kept_config_read(const lamina_store *store, slot_id image, slot_id keeper, char **ret, size_t *ret_size);
