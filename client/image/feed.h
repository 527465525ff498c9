/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Importing one layer from a source. The one place that differs for a client that goes through the
 * service.
 */
#pragma once

#include "store/import.h"

/* As import_layer(), for a request with a DiffID. Its get_parent() may give -EAGAIN, to be called again. */
int feed_layer(lamina_store *store, const struct import_request *request, lamina_layer **ret);

/*
 * As lamina_import(), which a thread pours the source into. A source that fails, even in place of ending,
 * leaves no layer.
 */
int import_through_pipe(lamina_store *store, struct source *source,
                        const struct lamina_import_options *options, lamina_layer **ret);
