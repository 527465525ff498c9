/* SPDX-License-Identifier: Apache-2.0 */
/* Reading and changing the labels of a layer or an image. */
#pragma once

#include "core/store.h"

/* For labels that labels_check() has accepted. */
int label_set(lamina_store *store, slot_id id, const struct lamina_label *labels, size_t n_labels,
              bool replace);

/* The same for the entry's owner. */
int label_set_owned(lamina_store *store, slot_id id, const struct lamina_label *labels, size_t n_labels,
                    bool replace);
