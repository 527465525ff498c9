/* SPDX-License-Identifier: Apache-2.0 */
/* Importing one layer tar. */
#pragma once

#include <lamina/common.h>

LAMINA_BEGIN_DECLS

#define LAMINA_IMPORT_NO_SYNC (UINT64_C(1) << 0)       /* not flushed; verified after a reboot, before use */
#define LAMINA_IMPORT_EPHEMERAL (UINT64_C(1) << 1)     /* no pin: goes with its last handle, child or image */
#define LAMINA_IMPORT_SQUASH_OWNERS (UINT64_C(1) << 2) /* give owners that cannot be mapped to root */
#define LAMINA_IMPORT_DIRECTORIES                                                                            \
        (UINT64_C(1) << 3) /* a new layer is a directory, whatever the store's form */

struct lamina_import_options {
        uint64_t struct_size;
        uint64_t flags;
        const char *parent; /* a ref of an imported layer; NULL for a base layer */
        const char *tag;    /* names an image of the result, which then keeps the layer in place of a pin */
        const struct lamina_label *labels;
        size_t n_labels;
        const char *diff_id; /* -EBADMSG if the tar's differs; if the store has the layer, nothing is read */
        uint64_t max_size;   /* -EFBIG past this many unpacked bytes; 0 for no limit */
        lamina_progress_fn progress;
        lamina_warning_fn warning;
        void *userdata;
};

/*
 * Imports the tar that `fd` gives, from a file or a pipe, plain or compressed. A layer that the store already
 * has is not stored again, unless it is damaged: then it is healed in place. `ret` may be NULL.
 */
LAMINA_API int lamina_import(lamina_store *store, int fd, const struct lamina_import_options *options,
                             lamina_layer **ret);

LAMINA_END_DECLS
