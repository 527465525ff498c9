/* SPDX-License-Identifier: Apache-2.0 */
#include "layer/image.h"

#include <inttypes.h>
#include <string.h>

#include "base/io.h"
#include "base/sized.h"
#include "base/text.h"
#include "content/arriving.h"
#include "content/unflushed.h"
#include "core/directory.h"
#include "core/handle.h"
#include "core/last-use.h"
#include "core/provenance.h"
#include "core/resolve.h"
#include "layer/base-image.h"
#include "layer/image-config.h"
#include "layer/label.h"
#include "records/labels.h"
#include "shm/wait.h"

static int default_config(const lamina_store *store, slot_id top, char **ret, size_t *ret_size)
{
        _cleanup_free_ char *base = NULL;
        size_t size = 0;
        int r = base_config_read_below(store, top, &base, &size);

        return r < 0 ? r : config_for_layer(store, top, (struct bytes){ base, size }, ret, ret_size);
}

static int write_config(lamina_store *store, slot_id id, slot_id top, struct bytes config)
{
        int r = directory_make(store, id);

        if (r < 0)
                return r;

        r = file_write_flushed(store->layers_fd, DIRECTORY_PATH(store, id, IMAGE_CONFIG), config.data,
                               config.size);
        if (r >= 0 && top != 0)
                r = kept_config_link(store, id, top);
        if (r >= 0)
                r = directory_flush(store->layers_fd, DIRECTORY_PATH(store, id, NULL));
        if (r >= 0)
                r = directory_flush(store->layers_fd, ".");
        return r < 0 ? error_errno(r, "cannot write its config") : 0;
}

static int create(lamina_store *store, const struct record *record, struct bytes config, bool pin,
                  lamina_layer **ret, slot_id *ret_rival)
{
        slot_id id;
        int r;

        r = entry_reserve(store, OPERATION_CREATE, &id);
        if (r < 0)
                return r;

        if (record->parent)
                r = entry_link(store, id, LINK_PARENT, record->parent, true);
        if (r >= 0)
                r = entry_name(store, id, record, RECORD_IMAGE | (pin ? SLOT_PINNED : 0), ret_rival);
        if (r >= 0)
                r = write_config(store, id, record->parent, config);
        if (r >= 0)
                r = entry_save(store, id);
        if (r >= 0)
                r = handle_take(store, id, HOLD_AS_OWNER, ret);
        if (r < 0) {
                entry_discard(store, id);
                return r;
        }

        entry_publish(store, id);
        entry_end(store, id);
        return 0;
}

static bool config_equals(const lamina_store *store, slot_id id, struct bytes config)
{
        _cleanup_free_ char *stored = NULL;
        size_t size;

        return file_read(store->layers_fd, DIRECTORY_PATH(store, id, IMAGE_CONFIG), IMAGE_CONFIG_MAX, &stored,
                         &size) >= 0 &&
               size == config.size && memcmp(stored, config.data, size) == 0;
}

/* Committing what a registry has does not make it the only copy. Committing it again renews its grace. */
static int set_origin(lamina_store *store, slot_id id, uint32_t origin)
{
        ENTRY(image);
        int r;

        r = entry_peek(store, id, &image);
        if (r < 0 || origin == 0 || (image.record.flags & RECORD_IN_REGISTRY))
                return r;

        r = entry_begin(store, id, OPERATION_UPDATE);
        if (r < 0)
                return r;

        r = entry_load(store, id, &image);
        if (r >= 0 && !(image.record.flags & RECORD_IN_REGISTRY)) {
                image.record.flags = (image.record.flags & ~RECORD_UNPUSHED) | origin;
                image.record.updated_usec = clock_usec(CLOCK_REALTIME);
                r = entry_update(store, id, &image.record, image.view.flags);
        }
        entry_end(store, id);
        return r;
}

int image_set_pushed(lamina_store *store, slot_id id)
{
        int r = set_origin(store, id, RECORD_IN_REGISTRY);

        return r == -ENOENT ? error_set(r, "no image has the id %" PRIu64, id) : r;
}

/* -ENOENT if it went meanwhile. */
static int reuse(lamina_store *store, slot_id id, const struct record *record, struct bytes config,
                 const struct image_traits *traits, lamina_layer **ret)
{
        _cleanup_handle_ lamina_layer *image = NULL;
        struct entry entry;
        int r;

        r = entry_wait(store, id, store->timeout_usec, NULL, NULL);
        if (r >= 0)
                r = handle_take(store, id, HOLD_HIDDEN, &image);
        if (r >= 0)
                r = entry_peek(store, id, &entry);
        if (r < 0)
                return r;

        if (entry.record.parent != record->parent)
                return error_set(-EEXIST, "an image with the same config, %s, has other layers",
                                 record->name);

        if (!config_equals(store, id, config)) {
                r = entry_begin(store, id, OPERATION_UPDATE);
                if (r < 0)
                        return r;
                r = write_config(store, id, record->parent, config);
                entry_end(store, id);
        }
        if (r >= 0)
                r = set_origin(store, id, traits->origin);
        if (r >= 0 && traits->n_labels > 0)
                r = label_set(store, id, traits->labels, traits->n_labels, false);
        if (r >= 0 && traits->pin)
                r = entry_change_flags(store, id, SLOT_PINNED, 0);
        return r < 0 ? r : handle_give(&image, ret);
}

int image_add_with(lamina_store *store, lamina_layer *top, struct bytes config,
                   const struct image_traits *traits, lamina_layer **ret)
{
        _cleanup_free_ void *labels = NULL;
        char name[LAMINA_DIGEST_SIZE];
        struct record record = { .space = SPACE_IMAGE, .name = name, .parent = top ? top->id : 0 };
        _cleanup_free_ char *minimal = NULL;
        struct digest digest;
        slot_id rival = 0;
        int r = 0;

        if (top && !top->chain_id[0]) {
                r = arriving_refuse_stand_in(store, top->id);
                return r < 0 ? r
                             : error_set(
                                       -EINVAL,
                                       "only an imported or committed layer can be an image's top (commit it first)");
        }
        if (config.data && config.size > IMAGE_CONFIG_MAX)
                return error_set(-EFBIG, "its config is larger than %zu bytes", IMAGE_CONFIG_MAX);

        if (!config.data) {
                r = default_config(store, record.parent, &minimal, &config.size);
                config.data = minimal;
        }
        if (r >= 0)
                r = digest_compute(config.data, config.size, &digest);
        if (r >= 0)
                r = labels_merge((struct bytes){ 0 }, traits->labels, traits->n_labels, &labels,
                                 &record.labels.size);
        if (r < 0)
                return r;

        digest_format(&digest, name);
        record.size = config.size;
        record.flags = traits->origin;
        if (traits->checkpoint_of) {
                record.checkpoint_of = traits->checkpoint_of->view.id;
                record.rollbacks = traits->checkpoint_of->record.rollbacks;
        }
        record.labels.data = labels;
        record.created_usec = clock_usec(CLOCK_REALTIME);
        if (top)
                last_use_touch(store, top->id, true);

        for (;;) {
                r = create(store, &record, config, traits->pin, ret, &rival);
                if (r != -EEXIST)
                        return r;

                r = reuse(store, rival, &record, config, traits, ret);
                if (r != -ENOENT)
                        return r;
        }
}

int image_add(lamina_store *store, lamina_layer *top, const void *data, size_t size, bool pin,
              lamina_layer **ret)
{
        return image_add_with(store, top, (struct bytes){ data, size }, &(struct image_traits){ .pin = pin },
                              ret);
}

int image_derive(lamina_store *store, lamina_layer *top, struct bytes base, lamina_layer **ret)
{
        _cleanup_free_ char *config = NULL;
        size_t size = 0;
        int r;

        /* For any other layer, image_add() says what is wrong. */
        r = top->chain_id[0] ? config_for_layer(store, top->id, base, &config, &size) : 0;
        return r < 0 ? r : image_add(store, top, config, size, false, ret);
}

int image_create(lamina_store *store, lamina_layer *top, const void *config, size_t config_size,
                 uint64_t flags, uint64_t *ret_id)
{
        _cleanup_handle_ lamina_layer *image = NULL;
        int r = 0;

        if (top && !(flags & LAMINA_IMAGE_NO_SYNC))
                r = unflushed_sync(store, top->id);
        if (r >= 0)
                r = image_add_with(
                        store, top, (struct bytes){ config, config_size },
                        &(struct image_traits){
                                .pin = true, .origin = flags & LAMINA_IMAGE_PULLED ? RECORD_IN_REGISTRY : 0 },
                        &image);
        if (r < 0)
                return error_prefix(r, "cannot create the image");

        if (top && (flags & LAMINA_IMAGE_PULLED))
                last_use_expect(store, top->id);

        /* This is all that the service sees of a client's pull. */
        if (flags & LAMINA_IMAGE_PULLED)
                arriving_unpin_needless(store);
        if (ret_id)
                *ret_id = image->id;
        return 0;
}

static int describe(const lamina_store *store, const struct entry *image, const struct provenance *provenance,
                    struct lamina_image_info *info)
{
        struct lamina_image_info result = {
                .id = image->view.id,
                .layer_id = image->record.parent,
                .config_size = image->record.size,
                .checkpoint_of = image->record.checkpoint_of,
                .created_usec = image->record.created_usec,
                .used_usec = image->record.created_usec,
        };
        struct entry layer;

        text_copy(result.digest, sizeof(result.digest), image->record.name);
        provenance_format(&provenance->manifest, result.manifest_digest);
        provenance_format(&provenance->index, result.index_digest);

        for (slot_id id = result.layer_id; entry_peek(store, id, &layer) >= 0; id = layer.record.parent) {
                if (id == result.layer_id)
                        result.used_usec = slot_note(store->segment, id, NOTE_USED_USEC) ?: result.used_usec;
                result.size += layer.record.size;
        }

        return result_write(info, &result, sizeof(result));
}

static int describe_latest(const lamina_store *store, const struct entry *image,
                           struct lamina_image_info *info)
{
        struct provenance provenance = { 0 };
        int r = provenance_of(store, image->view.id, 0, NULL, &provenance);

        return r < 0 && r != -ENOENT ? r : describe(store, image, &provenance, info);
}

int image_find(const lamina_store *store, slot_id id, struct entry *ret)
{
        int r = store_check(store);

        if (r >= 0 &&
            (entry_peek(store, id, ret) < 0 || entry_type(ret) != RECORD_IMAGE || !entry_shows(ret)))
                return error_set(-ENOENT, "no image has the id %" PRIu64, id);
        return r;
}

int lamina_image_stat_id(lamina_store *store, uint64_t id, struct lamina_image_info *info)
{
        struct entry image;
        int r = image_find(store, id, &image);

        return r < 0 ? r : describe_latest(store, &image, info);
}

int lamina_image_stat(lamina_store *store, const char *ref, struct lamina_image_info *info)
{
        struct provenance provenance;
        struct resolved found;
        struct entry image;
        int r;

        do {
                r = store_check(store) ?: resolve(store, ref, &found);
                if (r < 0)
                        return r;
                if (found.image == 0)
                        return error_set(-ENOENT, "\"%s\" is a layer, not an image", ref);

                r = provenance_of(store, found.image, found.tag, ref, &provenance);
        } while (r == -ENOENT);

        if (r >= 0)
                r = image_find(store, found.image, &image);
        return r < 0 ? r : describe(store, &image, &provenance, info);
}

int lamina_image_next(lamina_store *store, uint64_t *cursor, struct lamina_image_info *info)
{
        struct entry image;
        int r = store_check_cursor(store, cursor);

        if (r < 0)
                return r;
        return entry_next(store, RECORD_IMAGE, cursor, &image) ? describe_latest(store, &image, info) ?: 1
                                                               : 0;
}

static int read_unverified(const lamina_store *store, slot_id id, char **ret, size_t *ret_size)
{
        struct entry image;
        int r;

        r = image_find(store, id, &image);
        if (r < 0)
                return r;

        r = file_read(store->layers_fd, DIRECTORY_PATH(store, id, IMAGE_CONFIG), IMAGE_CONFIG_MAX, ret,
                      ret_size);
        return r < 0 ? error_errno(r, "cannot read the config of the image %s", image.record.name) : 0;
}

int image_read_config(const lamina_store *store, slot_id id, char **ret, size_t *ret_size)
{
        _cleanup_free_ char *config = NULL;
        size_t size = 0;
        int r;

        r = read_unverified(store, id, &config, &size)
                    ?: kept_config_verify(store, id, (struct bytes){ config, size });
        if (r < 0)
                return r;

        *ret = TAKE_PTR(config);
        if (ret_size)
                *ret_size = size;
        return 0;
}

/* A listing should not have to load libcrypto. */
int image_read_platform(const lamina_store *store, slot_id id, char *ret)
{
        _cleanup_free_ char *config = NULL;
        size_t size = 0;
        int r = read_unverified(store, id, &config, &size);

        if (r >= 0)
                config_platform((struct bytes){ config, size }, ret);
        return r;
}
