/* SPDX-License-Identifier: Apache-2.0 */
#include "layer/base-image.h"

#include "content/arriving.h"
#include "core/kept-config.h"

/* Counts up to 2. */
static unsigned count_images_on(const lamina_store *store, slot_id layer, slot_id *ret)
{
        struct entry image;
        unsigned n = 0;

        *ret = 0;
        for (uint32_t cursor = 0; n < 2 && entry_next_landmark(store, layer, &cursor, &image);)
                if (entry_type(&image) == RECORD_IMAGE && entry_shows(&image))
                        *ret = n++ == 0 ? image.view.id : 0;
        return n;
}

struct base_note base_image_choose(const lamina_store *store, const struct resolved *parent)
{
        struct base_note note = { .image = parent->image };
        unsigned n;

        if (parent->image != 0 || parent->layer == 0 || parent->entry.record.space != SPACE_CHAIN)
                return note;

        n = count_images_on(store, parent->layer, &note.image);
        note.flags = n == 0 ? RECORD_NO_IMAGE : n > 1 ? RECORD_SEVERAL_IMAGES : 0;
        return note;
}

static int note_owned(lamina_store *store, slot_id id, struct base_note note)
{
        struct entry earlier;
        ENTRY(layer);
        int r;

        r = entry_load(store, id, &layer);
        if (r < 0)
                return r;
        if ((layer.record.flags & RECORD_SEVERAL_IMAGES) ||
            (note.image != 0 && layer.record.base_image == note.image))
                return 0;

        /* Both importers have been given the same ChainID, so it no longer tells whose image is meant. */
        if (layer.record.base_image != 0 && entry_peek(store, layer.record.base_image, &earlier) >= 0)
                note = (struct base_note){ .flags = RECORD_SEVERAL_IMAGES };

        layer.record.base_image = note.image;
        layer.record.flags |= note.flags;
        if (note.image != 0 && layer.record.parent == 0)
                r = kept_config_adopt(store, id, note.image);
        return r < 0 ? r : entry_update(store, id, &layer.record, layer.view.flags);
}

int base_image_note(lamina_store *store, slot_id layer, struct base_note note)
{
        int r;

        if (note.image == 0 && !(note.flags & RECORD_SEVERAL_IMAGES))
                return 0;

        r = entry_begin(store, layer, OPERATION_UPDATE);
        if (r < 0)
                return r;

        r = note_owned(store, layer, note);
        entry_end(store, layer);
        return r;
}

int base_image_on(const lamina_store *store, slot_id layer, slot_id *ret)
{
        if (count_images_on(store, layer, ret) > 1)
                return error_set(-ENOTUNIQ,
                                 "several images have this top layer (name one by its tag or digest)");
        return 0;
}

static int refuse_several(void)
{
        return error_set(-ENOTUNIQ,
                         "it was made from a top layer that several images have, and not from one of them");
}

/* `had_images` is whether the images on the layer at hand count. */
static int find(const lamina_store *store, slot_id layer, bool had_images, slot_id *ret_image,
                slot_id *ret_keeper)
{
        struct entry entry;

        *ret_image = *ret_keeper = 0;
        for (slot_id id = layer; id != 0; id = entry.record.source ?: entry.record.parent) {
                const struct record *record = &entry.record;
                bool imported;

                if (entry_peek(store, id, &entry) < 0)
                        return error_set(-ENOENT, "it is gone, or a layer below it is");
                if (record->source != 0)
                        continue;

                imported = record->space == SPACE_CHAIN;
                if (imported && had_images && base_image_on(store, id, ret_image) < 0)
                        return id == layer ? -ENOTUNIQ : refuse_several();
                if (*ret_image != 0) {
                        *ret_keeper = id;
                        return 0;
                }

                if (record->flags & RECORD_SEVERAL_IMAGES)
                        return refuse_several();
                if (record_base_image(record) != 0) {
                        *ret_image = record_base_image(record);
                        *ret_keeper = record->parent ?: id;
                        return 0;
                }

                /* Without a pin it came as a part of some image, of which the images below know nothing. */
                if (imported && !(entry.view.flags & (SLOT_PINNED | SLOT_HIDDEN)))
                        return 0;
                had_images = !(record->flags & RECORD_NO_IMAGE);
        }
        return 0;
}

int base_image_find(const lamina_store *store, slot_id layer, slot_id *ret_image, slot_id *ret_keeper)
{
        return find(store, layer, true, ret_image, ret_keeper);
}

int base_config_read_found(const lamina_store *store, slot_id image, slot_id keeper, char **ret,
                           size_t *ret_size)
{
        int r = kept_config_read(store, image, keeper, ret, ret_size);

        if (r == -ENOENT)
                return error_set(-ESTALE, "the image that it was made from is gone, and so is its config");
        return r < 0 ? error_errno(r, "cannot read the config of its image") : 0;
}

static int find_and_read(const lamina_store *store, slot_id layer, bool own_too, char **ret, size_t *ret_size)
{
        _cleanup_free_ char *config = NULL;
        slot_id image, keeper;
        size_t size = 0;
        int r;

        r = arriving_read_config(store, layer, ret, ret_size);
        if (r != 0)
                return r < 0 ? r : 0;

        r = find(store, layer, own_too, &image, &keeper);
        if (r >= 0 && image != 0)
                r = base_config_read_found(store, image, keeper, &config, &size)
                            ?: kept_config_verify(store, image, (struct bytes){ config, size });
        if (r < 0)
                return r;

        *ret = TAKE_PTR(config);
        if (ret_size)
                *ret_size = size;
        return 0;
}

int base_config_read(const lamina_store *store, slot_id layer, char **ret, size_t *ret_size)
{
        return find_and_read(store, layer, true, ret, ret_size);
}

int base_config_read_below(const lamina_store *store, slot_id layer, char **ret, size_t *ret_size)
{
        return find_and_read(store, layer, false, ret, ret_size);
}
