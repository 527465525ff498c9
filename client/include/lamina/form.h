/* SPDX-License-Identifier: Apache-2.0 */
/* The two forms in which a store keeps imported and committed layers. */
#pragma once

#include <lamina/common.h>

LAMINA_BEGIN_DECLS

/*
 * The values of the setting "layer-form". Changing it changes no layer. Setting it to LAMINA_FORM_SHARED
 * gives -EOPNOTSUPP where that form cannot be mounted, and -EBUSY while a client of release 1.0 has the store
 * open. From then on that release refuses the store.
 */
enum lamina_form {
        LAMINA_FORM_DIRECTORY = 0, /* a tree of its own files */
        LAMINA_FORM_SHARED = 1,    /* equal files of any layers are one file, on the disk and in memory */
};

struct lamina_convert_options {
        uint64_t struct_size;
        uint64_t flags;
        lamina_progress_fn progress; /* may be NULL */
        void *userdata;
};

struct lamina_convert_result {
        uint64_t struct_size;
        uint64_t n_converted;
        uint64_t n_remaining; /* layers that keep files of the other form, since something may be using those
                               */
};

/*
 * Gives each imported layer the form that the store is set to. The layers can be used meanwhile. What was
 * converted before a failure stays converted. A later call, or lamina_prune(), deletes the files that had to
 * remain. `options` and `result` may be NULL.
 */
LAMINA_API int lamina_convert(lamina_store *store, const struct lamina_convert_options *options,
                              struct lamina_convert_result *result);

LAMINA_END_DECLS
