/* SPDX-License-Identifier: Apache-2.0 */
/* Stand-ins for the calls in change.h, on the terms of remote.h. */
#pragma once

#include "base/stream.h"
#include "core/store.h"

int remote_diff(lamina_layer *layer, lamina_change_fn visit, void *userdata);

int remote_export_layer(lamina_layer *layer, int fd, const struct lamina_export_layer_options *options);
int remote_export_to_sink(lamina_layer *layer, struct sink *sink,
                          const struct lamina_export_layer_options *options);
int remote_commit(lamina_layer *layer, const struct lamina_commit_options *options, lamina_layer **ret,
                  uint64_t *ret_image_id);
