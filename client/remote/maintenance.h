/* SPDX-License-Identifier: Apache-2.0 */
/* Stand-ins for the calls in check.h and prune.h, on the terms of remote.h. Results are the caller's structs.
 */
#pragma once

#include "core/store.h"

int remote_check(lamina_store *store, const struct lamina_check_options *options,
                 struct lamina_check_result *ret);
int remote_prune(lamina_store *store, const struct lamina_prune_options *options,
                 struct lamina_prune_result *ret);
int remote_space(lamina_store *store, lamina_space_item_fn report, void *userdata, struct lamina_space *ret);
int remote_get_setting(lamina_store *store, const char *name, uint64_t *ret);
int remote_set_setting(lamina_store *store, const char *name, uint64_t value);

int remote_convert(lamina_store *store, const struct lamina_convert_options *options,
                   struct lamina_convert_result *result);
