/* SPDX-License-Identifier: Apache-2.0 */
/* Removing a layer, a tag or an image. This only ends its name and its pin; core/delete.c does the rest. */
#pragma once

#include "core/store.h"

int remove_ref(lamina_store *store, const char *ref, const struct lamina_remove_options *options);
