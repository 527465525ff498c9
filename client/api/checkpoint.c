/* SPDX-License-Identifier: Apache-2.0 */
/* The calls of <lamina/checkpoint.h>. */
#include "checkpoint/checkpoint.h"
#include "base/sized.h"
#include "checkpoint/fork.h"
#include "checkpoint/rollback.h"
#include "common/closed-stdio.h"
#include "core/handle.h"
#include "core/resolve.h"
#include "records/labels.h"
#include "remote/checkpoint.h"

static int result_of(const lamina_layer *handle, const char *verb, int result)
{
        struct entry layer;

        if (result >= 0)
                return 0;
        return error_prefix(result, "cannot %s \"%s\"", verb,
                            entry_peek(handle->store, handle->id, &layer) < 0 ? "" : layer.record.name);
}

int lamina_checkpoint(lamina_layer *layer, const struct lamina_checkpoint_options *given, lamina_layer **ret,
                      uint64_t *ret_image_id)
{
        struct lamina_checkpoint_options options;
        NO_CANCEL();
        GUARD_STDIO();
        int r;

        r = options_read(&options, sizeof(options), given, 0) ?: handle_check(layer);
        if (r < 0)
                return r;
        return layer->store->remote
                       ? remote_checkpoint(layer, &options, ret, ret_image_id)
                       : result_of(layer, "checkpoint", checkpoint_layer(layer, &options, ret, ret_image_id));
}

int lamina_fork(lamina_layer *layer, const char *const *names, size_t n_names,
                const struct lamina_fork_options *given, lamina_layer **ret, uint64_t *ret_image_id)
{
        struct lamina_fork_options options;
        NO_CANCEL();
        GUARD_STDIO();
        int r;

        r = options_read(&options, sizeof(options), given, LAMINA_CREATE_VOLATILE | LAMINA_CREATE_EPHEMERAL)
                    ?: handle_check(layer);
        if (r < 0)
                return r;

        r = names && n_names > 0 ? labels_check(options.labels, options.n_labels)
                                 : error_set(-EINVAL, "no name is given for a new layer");
        for (size_t i = 0; r >= 0 && i < n_names; i++)
                r = name_check(names[i]);
        if (r >= 0 && layer->store->remote)
                return remote_fork(layer, names, n_names, &options, ret, ret_image_id);
        return result_of(layer, "fork", r ?: fork_layer(layer, names, n_names, &options, ret, ret_image_id));
}

int lamina_rollback(lamina_layer *layer, const char *ref, const struct lamina_rollback_options *given)
{
        struct lamina_rollback_options options;
        NO_CANCEL();
        GUARD_STDIO();
        int r;

        r = options_read(&options, sizeof(options), given, 0) ?: handle_check(layer);
        if (r >= 0 && !ref)
                r = error_set(-EINVAL, "the ref is NULL");
        if (r < 0)
                return r;
        return layer->store->remote ? remote_rollback(layer, ref)
                                    : result_of(layer, "roll back", rollback_layer(layer, ref));
}
