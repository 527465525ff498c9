/* SPDX-License-Identifier: Apache-2.0 */
/* The calls of <lamina/image.h> that need more than the segment. */
#include "layer/image.h"
#include "base/sized.h"
#include "core/resolve.h"
#include "layer/tag.h"
#include "remote/remote.h"

int lamina_image_create(lamina_store *store, lamina_layer *top, const void *config, size_t config_size,
                        uint64_t flags, uint64_t *ret_id)
{
        NO_CANCEL();
        int r;

        r = store_check(store) ?: flags_check(flags, LAMINA_IMAGE_NO_SYNC | LAMINA_IMAGE_PULLED);
        if (r < 0)
                return r;
        if (top && top->store != store)
                return error_set(-EINVAL, "the top layer's handle is of another store");

        return store->remote ? remote_image_create(store, top, config, config_size, flags, ret_id)
                             : image_create(store, top, config, config_size, flags, ret_id);
}

int lamina_image_config(lamina_store *store, uint64_t id, char **ret, size_t *ret_size)
{
        struct entry image;
        NO_CANCEL();
        int r;

        r = ret ? image_find(store, id, &image) : error_set(-EINVAL, "the place for the config is NULL");
        if (r < 0)
                return r;
        return store->remote ? remote_image_config(store, id, ret, ret_size)
                             : image_read_config(store, id, ret, ret_size);
}

int lamina_tag(lamina_store *store, const char *ref, const char *name)
{
        NO_CANCEL();
        int r;

        r = store_check(store);
        if (r < 0)
                return r;

        r = name_check(name);
        if (r >= 0 && store->remote && ref)
                return remote_tag(store, ref, name);
        if (r >= 0)
                r = tag_ref(store, ref, name);

        return r < 0 ? error_prefix(r, "cannot tag \"%.256s\" as \"%.256s\"", ref ?: "", name ?: "") : 0;
}
