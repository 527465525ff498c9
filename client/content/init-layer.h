/* SPDX-License-Identifier: Apache-2.0 */
/* The init layer: files such as /etc/hosts that lie below a layer's own, and so are in no diff or commit. */
#pragma once

#include "core/store.h"

/* For the owner of a RESERVED layer, before its record is written. */
int init_layer_write(lamina_store *store, slot_id id, const struct record *record,
                     const struct lamina_init_file *files, size_t n_files);
