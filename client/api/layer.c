/* SPDX-License-Identifier: Apache-2.0 */
/* The calls of <lamina/layer.h> that change something. */
#include "base/sized.h"
#include "core/handle.h"
#include "core/resolve.h"
#include "layer/create.h"
#include "layer/label-ref.h"
#include "layer/label.h"
#include "layer/remove.h"
#include "records/labels.h"
#include "remote/remote.h"

int lamina_create(lamina_store *store, const char *name, const char *parent,
                  const struct lamina_create_options *given, lamina_layer **ret)
{
        struct lamina_create_options options;
        NO_CANCEL();
        int r;

        r = store_check(store);
        if (r >= 0)
                r = options_read(&options, sizeof(options), given,
                                 LAMINA_CREATE_VOLATILE | LAMINA_CREATE_EPHEMERAL | LAMINA_CREATE_VIEW |
                                         LAMINA_CREATE_MEMORY);
        if (r >= 0 && store->remote) {
                r = name_check(name) ?: labels_check(options.labels, options.n_labels);
                if (r >= 0)
                        return remote_create(store, name, parent, &options, ret);
        }
        if (r >= 0)
                r = create_layer(store, name, parent, &options, ret);

        return r < 0 ? error_prefix(r, "cannot create \"%.256s\"", name ?: "") : 0;
}

int lamina_remove(lamina_store *store, const char *ref, const struct lamina_remove_options *given)
{
        struct lamina_remove_options options;
        NO_CANCEL();
        int r;

        r = store_check(store);
        if (r >= 0)
                r = options_read(&options, sizeof(options), given,
                                 LAMINA_REMOVE_FORCE | LAMINA_REMOVE_CHILDLESS | LAMINA_REMOVE_UNUSED |
                                         LAMINA_REMOVE_DEFER);
        if (r < 0)
                return r;
        return store->remote ? remote_remove(store, ref, &options) : remove_ref(store, ref, &options);
}

int lamina_set_labels(lamina_store *store, uint64_t id, const struct lamina_label *labels, size_t n_labels,
                      uint64_t flags)
{
        NO_CANCEL();
        int r;

        r = store_check(store) ?: flags_check(flags, LAMINA_LABELS_REPLACE) ?: labels_check(labels, n_labels);
        if (r < 0)
                return r;
        return store->remote ? remote_set_labels(store, id, labels, n_labels, flags)
                             : label_set(store, id, labels, n_labels, flags & LAMINA_LABELS_REPLACE);
}

static int check_get(const lamina_store *store, lamina_layer **ret)
{
        return ret ? store_check(store) : error_set(-EINVAL, "the place for the handle is NULL");
}

int lamina_get(lamina_store *store, const char *ref, lamina_layer **ret)
{
        NO_CANCEL();
        int r = check_get(store, ret);

        if (r < 0)
                return r;

        /* A NULL ref is refused by looking it up, which any client can do. */
        return store->remote && ref ? remote_get(store, ref, 0, ret) : handle_get(store, ref, ret);
}

int lamina_get_id(lamina_store *store, uint64_t id, lamina_layer **ret)
{
        NO_CANCEL();
        int r = check_get(store, ret);

        if (r < 0)
                return r;
        return store->remote ? remote_get(store, NULL, id, ret) : handle_get_id(store, id, ret);
}

int lamina_release(lamina_layer *layer)
{
        NO_CANCEL();

        if (!layer)
                return 0;
        if (layer->store->remote)
                return remote_release(layer);

        handle_release(layer);
        return 0;
}

int lamina_set_labels_ref(lamina_store *store, const char *ref, const struct lamina_label *labels,
                          size_t n_labels, uint64_t flags)
{
        struct resolved found;
        NO_CANCEL();
        int r;

        r = store_check(store) ?: flags_check(flags, LAMINA_LABELS_REPLACE) ?: labels_check(labels, n_labels);
        if (r >= 0 && !store->remote)
                return label_set_ref(store, ref, labels, n_labels, flags & LAMINA_LABELS_REPLACE);
        if (r >= 0)
                r = resolve(store, ref, &found);
        if (r < 0)
                return r;

        /* A service of the first release labels only by id. */
        r = remote_set_labels_ref(store, ref, labels, n_labels, flags);
        return r == -EOPNOTSUPP
                       ? remote_set_labels(store, found.image ?: found.layer, labels, n_labels, flags)
                       : r;
}
