/* SPDX-License-Identifier: Apache-2.0 */
/* For engines that mount and fill layers themselves. */
#pragma once

#include "core/entry.h"

int snapshot_directories(lamina_layer *handle, struct lamina_directories **ret);

/* Copies the struct and its paths into one allocation. An empty path becomes NULL. */
int snapshot_pack_directories(const struct lamina_directories *given, struct lamina_directories **ret);

/* These two take a name that has been checked, and leave it to the caller to say what failed. */
int snapshot_seal(lamina_layer *handle, const char *name, struct bytes labels);
int snapshot_alias(lamina_store *store, const char *name, const char *parent, const struct entry *source,
                   const struct lamina_snapshot_options *options);
