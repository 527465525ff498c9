/* SPDX-License-Identifier: Apache-2.0 */
/* Bringing one layer tar into the store. */
#pragma once

#include "base/stream.h"
#include "core/store.h"

struct import_request {
        uint64_t flags;        /* LAMINA_IMPORT_* */
        uint32_t record_flags; /* for a layer that is new */
        const struct lamina_label *labels;
        size_t n_labels;
        uint64_t max_size;
        uint64_t total; /* the source's size, for progress; 0 if unknown */

        /*
         * With a DiffID, the tar must match it, and the layer is claimed before it is read: of all processes
         * that import it, one unpacks, and the others wait and take over if that one dies or stalls.
         */
        const struct digest *diff_id;
        const struct digest *parent_chain_id; /* NULL for a base layer */

        /* Called at most once, and only if the layer must be unpacked. The source stays the caller's. */
        int (*open_source)(void *userdata, struct source **ret);

        /*
         * Called after unpacking, unless it is a base layer. The handle stays the caller's. After about
         * 100 ms of waiting it gives -EAGAIN, and is called again.
         */
        int (*get_parent)(void *userdata, lamina_layer **ret);

        /* All are called on the caller's thread. These two may be NULL, and get `report_userdata`. */
        void *userdata;
        lamina_progress_fn progress;
        lamina_warning_fn warning;
        void *report_userdata;
};

/* Gives a handle on the layer, new or not. After a failure nothing is left of it. */
int import_layer(lamina_store *store, const struct import_request *request, lamina_layer **ret);

/* lamina_import() from any source, of `total` bytes or 0, for full-sized options. Adds no error prefix. */
int import_source(lamina_store *store, struct source *source, uint64_t total,
                  const struct lamina_import_options *options, lamina_layer **ret);

/* lamina_import() for options that have been checked, and for a caller that names the input itself. */
int import_fd(lamina_store *store, int fd, const struct lamina_import_options *options, lamina_layer **ret);
