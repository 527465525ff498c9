/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The labels of what a ref names. An import labels a layer or an image, whichever it makes, and a user has
 * one name for both. So a ref also shows, and deletes, the labels of its *companions*: an image's top layer,
 * or the untagged images on a layer.
 */
#pragma once

#include "core/store.h"

/* For labels that labels_check() has accepted. */
int label_set_ref(lamina_store *store, const char *ref, const struct lamina_label *labels, size_t n_labels,
                  bool replace);

/*
 * These give lamina.keep, if it is among the labels, to an image before it gets a tag, so that no kill leaves
 * the tag without it; and then to that tag, unless another client has removed it already.
 */
int label_keep_image(lamina_store *store, slot_id id, const struct lamina_label *labels, size_t n_labels);
int label_keep_tag(lamina_store *store, const char *tag, const struct lamina_label *labels, size_t n_labels);

/*
 * For a layer that is imported with a tag: on the layer, lamina.keep would outlast the tag's move to another.
 * Points `*labels` at a copy without it, which is also `*ret`, for the caller to free.
 */
int label_leave_out_keep(const struct lamina_label **labels, size_t *n_labels, struct lamina_label **ret);
