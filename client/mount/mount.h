/* SPDX-License-Identifier: Apache-2.0 */
/* Mounting a layer: sharing or making the kernel's mount, and recording one count of it. */
#pragma once

#include "core/store.h"

/* The caller keeps the layer alive, has checked the options, and says what failed. */
int mount_layer(lamina_store *store, slot_id layer, const struct lamina_mount_options *options,
                lamina_mountpoint **ret);
