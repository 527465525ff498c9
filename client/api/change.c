/* SPDX-License-Identifier: Apache-2.0 */
/* The calls of <lamina/change.h>. */
#include "remote/change.h"
#include "base/sized.h"
#include "change/commit.h"
#include "change/diff.h"
#include "change/export.h"
#include "common/closed-stdio.h"
#include "core/handle.h"
#include "records/labels.h"

int lamina_diff(lamina_layer *layer, const struct lamina_diff_options *given, lamina_change_fn visit,
                void *userdata)
{
        struct lamina_diff_options options;
        NO_CANCEL();
        GUARD_STDIO();
        int r;

        if (!visit)
                return error_set(-EINVAL, "the callback is NULL");

        r = options_read(&options, sizeof(options), given, 0) ?: handle_check(layer);
        if (r < 0)
                return r;
        return layer->store->remote ? remote_diff(layer, visit, userdata)
                                    : diff_layer(layer, visit, userdata);
}

int lamina_export_layer(lamina_layer *layer, int fd, const struct lamina_export_layer_options *given)
{
        struct lamina_export_layer_options options;
        NO_CANCEL();
        GUARD_STDIO();
        int r;

        r = options_read(&options, sizeof(options), given, LAMINA_EXPORT_LAYER_EPOCH) ?: handle_check(layer);
        if (r < 0)
                return r;
        return layer->store->remote ? remote_export_layer(layer, fd, &options)
                                    : export_to_fd(layer, fd, &options);
}

int lamina_commit(lamina_layer *layer, const struct lamina_commit_options *given, lamina_layer **ret,
                  uint64_t *ret_image_id)
{
        struct lamina_commit_options options;
        NO_CANCEL();
        GUARD_STDIO();
        int r;

        r = options_read(&options, sizeof(options), given,
                         LAMINA_COMMIT_EPOCH | LAMINA_COMMIT_FLATTEN | LAMINA_COMMIT_DRY_RUN);
        if (r >= 0 && (options.flags & LAMINA_COMMIT_DRY_RUN) && (ret || ret_image_id))
                r = error_set(-EINVAL, "a dry run has no result to give");
        if (r >= 0)
                r = handle_check(layer) ?: labels_check(options.labels, options.n_labels);
        if (r < 0)
                return r;
        return layer->store->remote ? remote_commit(layer, &options, ret, ret_image_id)
                                    : commit_layer(layer, &options, ret, ret_image_id);
}
