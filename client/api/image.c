/* SPDX-License-Identifier: Apache-2.0 */
/* The calls of <lamina/image.h> that need more than the segment. */
#include "layer/image.h"
#include "base/sized.h"
#include "common/closed-stdio.h"
#include "content/arriving.h"
#include "core/resolve.h"
#include "layer/base-image.h"
#include "layer/image-documents.h"
#include "layer/tag.h"
#include "remote/remote.h"

int lamina_image_create(lamina_store *store, lamina_layer *top, const void *config, size_t config_size,
                        uint64_t flags, uint64_t *ret_id)
{
        NO_CANCEL();
        GUARD_STDIO();
        int r;

        r = store_check(store) ?: flags_check(flags, LAMINA_IMAGE_NO_SYNC | LAMINA_IMAGE_PULLED);
        if (r < 0)
                return r;
        if (top && top->store != store)
                return error_set(-EINVAL, "the top layer's handle is of another store");

        return store->remote ? remote_image_create(store, top, config, config_size, flags, ret_id)
                             : image_create(store, top, config, config_size, flags, ret_id);
}

int lamina_image_set_pushed(lamina_store *store, uint64_t id)
{
        struct entry image;
        NO_CANCEL();
        int r = image_find(store, id, &image);

        if (r < 0 || (image.record.flags & RECORD_IN_REGISTRY))
                return r;
        return store->remote ? remote_image_set_pushed(store, id) : image_set_pushed(store, id);
}

int lamina_image_config(lamina_store *store, uint64_t id, char **ret, size_t *ret_size)
{
        struct entry image;
        NO_CANCEL();
        GUARD_STDIO();
        int r;

        r = ret ? image_find(store, id, &image) : error_set(-EINVAL, "the place for the config is NULL");
        if (r < 0)
                return r;
        return store->remote ? remote_image_config(store, id, ret, ret_size)
                             : image_read_config(store, id, ret, ret_size);
}

int lamina_layer_config(lamina_store *store, uint64_t id, char **ret, size_t *ret_size)
{
        slot_id image, keeper;
        struct entry layer;
        NO_CANCEL();
        GUARD_STDIO();
        int r;

        r = ret ? store_check(store) : error_set(-EINVAL, "the place for the config is NULL");
        if (r >= 0)
                r = resolve_id(store, id, true, &layer);
        if (r >= 0 && arriving_is_base(store, id))
                return store->remote ? remote_layer_config(store, id, ret, ret_size)
                                     : base_config_read(store, id, ret, ret_size);
        if (r >= 0)
                r = base_image_find(store, id, &image, &keeper);
        if (r < 0)
                return r;
        if (image == 0)
                return error_set(-ENODATA, "\"%s\" was not made from an image", layer.record.name);
        if (!store->remote)
                return base_config_read_found(store, image, keeper, ret, ret_size);

        /* A service of the first release knows only this way. */
        r = remote_image_config(store, image, ret, ret_size);
        return r == -ENOENT ? remote_layer_config(store, id, ret, ret_size) : r;
}

int lamina_image_platform(lamina_store *store, uint64_t id, char *ret)
{
        struct entry image;
        NO_CANCEL();
        GUARD_STDIO();
        int r;

        r = ret ? image_find(store, id, &image) : error_set(-EINVAL, "the place for the platform is NULL");
        if (r < 0)
                return r;
        return store->remote ? remote_image_platform(store, id, ret) : image_read_platform(store, id, ret);
}

int lamina_image_add_manifest(lamina_store *store, uint64_t id, const void *manifest, size_t size,
                              const struct lamina_manifest_options *given)
{
        struct lamina_manifest_options options;
        NO_CANCEL();
        GUARD_STDIO();
        int r;

        r = manifest ? store_check(store) : error_set(-EINVAL, "the manifest is NULL");
        if (r >= 0)
                r = options_read(&options, sizeof(options), given, 0);
        if (r < 0)
                return r;

        return store->remote ? remote_image_add_manifest(store, id, manifest, size, &options)
                             : image_add_manifest(store, id, (struct bytes){ manifest, size }, &options);
}

int lamina_image_manifest(lamina_store *store, const char *digest, char **ret, size_t *ret_size)
{
        struct digest parsed;
        uint64_t cursor = 0;
        slot_id image;
        NO_CANCEL();
        GUARD_STDIO();
        int r;

        r = ret ? store_check(store) : error_set(-EINVAL, "the place for the manifest is NULL");
        if (r < 0)
                return r;
        if (!digest || !digest_parse(digest, &parsed))
                return error_set(-EINVAL, "a digest is \"sha256:\" and 64 lower-case hex digits");

        r = error_set(-ENOENT, "no image came as %s", digest);
        while (r < 0 && (image = image_document_next_holder(store, &parsed, &cursor)) != 0) {
                if (store->remote)
                        return remote_image_manifest(store, digest, ret, ret_size);
                r = image_document_read(store, image, &parsed, ret, ret_size);
        }
        return r;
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
