/* SPDX-License-Identifier: Apache-2.0 */
/* Writing a layer's tar: the very bytes of an imported one, or the changes of any other. */
#pragma once

#include "base/stream.h"
#include "core/store.h"

int export_to_fd(lamina_layer *layer, int fd, const struct lamina_export_layer_options *options);

/* Reports no progress. The sink can cancel by failing, and gets empty writes while there is nothing to write.
 */
int export_to_sink(lamina_layer *layer, struct sink *sink, const struct lamina_export_layer_options *options);
