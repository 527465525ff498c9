/* SPDX-License-Identifier: Apache-2.0 */
/*
 * A layer's changes: listing them, committing them, and exporting a layer as a tar.
 *
 * These read the layer's own directory, so their time follows the change and not the base. The layer may be
 * mounted and in use: nothing outside it can be read then either, but only an idle layer gives a consistent
 * picture. An init file is no change, whatever its mode, owner or times, unless its content was changed.
 */
#pragma once

#include <lamina/common.h>

LAMINA_BEGIN_DECLS

enum lamina_change_kind {
        LAMINA_CHANGE_ADDED = 'A',
        LAMINA_CHANGE_CHANGED = 'C', /* also each directory on the way to another change */
        LAMINA_CHANGE_DELETED = 'D', /* for a directory, stands for all that was in it */
};

struct lamina_change {
        uint64_t struct_size;
        const char *path; /* starts with a slash; any bytes, so not always UTF-8 */
        uint32_t kind;
        uint32_t mode; /* with S_IFMT bits; of what was there, for a deletion */
};

/* A non-zero result ends the listing with -ECANCELED. */
typedef int (*lamina_change_fn)(void *userdata, const struct lamina_change *change);

struct lamina_diff_options {
        uint64_t struct_size;
        uint64_t flags;
};

/* Calls `visit` for each difference from the layer's parent: by name, a directory before what is in it. */
LAMINA_API int lamina_diff(lamina_layer *layer, const struct lamina_diff_options *options,
                           lamina_change_fn visit, void *userdata);

/* Use the options' `source_date_epoch`, and not $SOURCE_DATE_EPOCH, as the latest time that a file can have.
 */
#define LAMINA_EXPORT_LAYER_EPOCH (UINT64_C(1) << 0)

struct lamina_export_layer_options {
        uint64_t struct_size;
        uint64_t flags;
        uint64_t source_date_epoch; /* seconds */
        lamina_progress_fn progress;
        lamina_warning_fn warning;
        void *userdata;
};

/*
 * Writes one layer's tar, uncompressed: for an imported layer the very bytes that were imported, and for any
 * other the tar that a commit would make. Gives -EBADMSG if an imported layer's files have been altered.
 */
LAMINA_API int lamina_export_layer(lamina_layer *layer, int fd,
                                   const struct lamina_export_layer_options *options);

#define LAMINA_COMMIT_EPOCH (UINT64_C(1) << 0)   /* as for export; it is also the image's time */
#define LAMINA_COMMIT_FLATTEN (UINT64_C(1) << 1) /* squash the whole stack into one base layer */
#define LAMINA_COMMIT_DRY_RUN (UINT64_C(1) << 5) /* only refuse what can be foreseen; `ret` must be NULL */

struct lamina_commit_options {
        uint64_t struct_size;
        uint64_t flags;
        const char *tag;         /* names the image, which then keeps the new layer in place of a pin */
        const char *squash_onto; /* a ref of an imported ancestor: all above it becomes one layer */
        const char *comment;     /* for the image's history */
        uint64_t source_date_epoch;
        lamina_progress_fn progress;
        lamina_warning_fn warning;
        void *userdata;
        uint64_t image_id; /* whose config to extend; 0 for the image that the layer came from */
        const struct lamina_label *labels; /* for the image */
        size_t n_labels;

        /*
         * A ref of an imported layer, to put the new layer on in place of the one below. Its image is then
         * the one whose config is extended. `layer` may be an imported layer, which keeps its DiffID.
         */
        const char *rebase_onto;
};

/*
 * Makes a durable committed layer of the changes, and an image whose config extends the one that `layer` came
 * from. `layer` stays as it is. The same changes give the same ChainID. `ret` and `ret_image_id` may be NULL.
 */
LAMINA_API int lamina_commit(lamina_layer *layer, const struct lamina_commit_options *options,
                             lamina_layer **ret, uint64_t *ret_image_id);

LAMINA_END_DECLS
