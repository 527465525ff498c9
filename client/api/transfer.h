/* SPDX-License-Identifier: Apache-2.0 */
/*
 * What image/ and registry/ need of a store beyond the public calls. Like those, each of these works both
 * directly and through the service, so that their callers need not know which it is.
 */
#pragma once

#include "content/stored-files.h"
#include "core/handle.h"
#include "import/import.h"
#include "import/local-copy.h"
#include "prune/min-free.h"

#define _cleanup_layer_ _cleanup_(transfer_releasep)

/* As lamina_release(), but leaves the error message as it is. */
void transfer_releasep(lamina_layer **layer);

/* As import_fd() and import_source(). A source that fails, even in place of ending, leaves no layer. */
int transfer_import_fd(lamina_store *store, int fd, const struct lamina_import_options *options,
                       lamina_layer **ret);
int transfer_import_source(lamina_store *store, struct source *source,
                           const struct lamina_import_options *options, lamina_layer **ret);

/* As import_layer(), for a request with a DiffID. */
int transfer_import_layer(lamina_store *store, const struct import_request *request, lamina_layer **ret);

/* As local_copy_open(). A client of the service finds none. */
struct source *transfer_open_local_copy(struct local_copy *copy, lamina_store *store,
                                        const struct digest *diff_id);

/* As stored_files_new(). A client of the service gets NULL, since it may not read them. */
int transfer_stored_files(const lamina_store *store, struct stored_files **ret);

/* An image on its way in. Starts zeroed; release `hold` when its tags are set. */
struct new_image {
        uint64_t id;
        lamina_layer *hold; /* NULL through the service, where the image is pinned instead */
};

/* As lamina_image_create(). Without `pin`, a direct client's image goes with `hold` unless it has been
 * tagged. */
int transfer_add_image(lamina_store *store, lamina_layer *top, struct bytes config, uint64_t flags, bool pin,
                       struct new_image *ret);
int transfer_tag(lamina_store *store, const struct new_image *image, const struct digest *config_digest,
                 const char *name);

/* After a pull: keeps its top layer from eviction until the create that follows. */
void transfer_expect_use(lamina_layer *top);

/* As export_to_sink(). */
int transfer_export(lamina_layer *layer, struct sink *sink,
                    const struct lamina_export_layer_options *options);

/* The size of an imported layer's tar, if that can be told without writing it. */
bool transfer_tar_size(const lamina_layer *layer, uint64_t *ret);

/* Opens a layer's file of blob hints. A client of the service has none. Sets no message. */
int transfer_open_hints(const lamina_layer *layer, int flags);

/* For a writer of temporary files in the store. `guard` starts zeroed, and stays so where we cannot evict. */
void transfer_guard_free_space(struct min_free *guard, lamina_store *store);
