/* SPDX-License-Identifier: Apache-2.0 */
/* Keeping, copying and restoring the state of a writable layer. */
#pragma once

#include <lamina/common.h>

LAMINA_BEGIN_DECLS

struct lamina_checkpoint_options {
        uint64_t struct_size;
        uint64_t flags;
        const char *tag; /* names the image, and then keeps it in place of a pin */
        lamina_progress_fn progress;
        lamina_warning_fn warning;
        void *userdata;
};

/*
 * Makes a durable image of an active layer as it is now, less its init files, and gives a handle on the
 * image's top layer. It stores only what has changed since the layer's last checkpoint, and gives that one
 * again if nothing has. The layer may be mounted and in use: every change that ended before the call is in
 * the image, but only an idle layer gives a consistent picture. `ret` and `ret_image_id` may be NULL.
 *
 * The image has the layer's id as `checkpoint_of`, and like any other stays until it is removed.
 */
LAMINA_API int lamina_checkpoint(lamina_layer *layer, const struct lamina_checkpoint_options *options,
                                 lamina_layer **ret, uint64_t *ret_image_id);

struct lamina_fork_options {
        uint64_t struct_size;
        uint64_t flags;                    /* LAMINA_CREATE_VOLATILE and _EPHEMERAL */
        const struct lamina_label *labels; /* changes to the layer's, as for lamina_set_labels() */
        size_t n_labels;
        lamina_progress_fn progress;
        lamina_warning_fn warning;
        void *userdata;
};

/*
 * Takes one checkpoint, and creates an active layer on it for each of `names`. Each gets the labels, the size
 * limit and the init files of `layer`, and is volatile or in memory if that is. After a failure none of them
 * is left. `ret`, which may be NULL, has room for `n_names` handles. `ret_image_id`, the checkpoint's, may be
 * NULL too.
 */
LAMINA_API int lamina_fork(lamina_layer *layer, const char *const *names, size_t n_names,
                           const struct lamina_fork_options *options, lamina_layer **ret,
                           uint64_t *ret_image_id);

struct lamina_rollback_options {
        uint64_t struct_size;
        uint64_t flags;
};

/*
 * Drops all changes of an active layer, and makes the image or committed layer `ref` its parent, in one
 * durable step. Its id, name, labels, size limit and init files stay. A mounted layer gives -EBUSY. The old
 * files are deleted in the background; see lamina_store_drain().
 */
LAMINA_API int lamina_rollback(lamina_layer *layer, const char *ref,
                               const struct lamina_rollback_options *options);

LAMINA_END_DECLS
