/* SPDX-License-Identifier: Apache-2.0 */
#include "layer/remove.h"

#include <inttypes.h>

#include "core/docker-names.h"
#include "core/event.h"
#include "core/mount-entry.h"
#include "core/reap.h"
#include "core/resolve.h"
#include "core/unwanted.h"
#include "layer/tag.h"
#include "shm/link.h"

/* These give -EAGAIN where the entry has changed under us, so that the ref must be looked up again. */

/* One that is being created counts, and one that is removed does not. Returns 0 if there is none. */
static slot_id find_child(const lamina_store *store, slot_id id, bool only_uncommitted)
{
        for (uint32_t index = 0; (index = link_next(store->segment, id, index)) != 0;) {
                struct slot_view view;

                if (slot_peek(store->segment, index, &view) < 0 || view.state == SLOT_DYING ||
                    (view.flags & SLOT_HIDDEN) || (view.flags & SLOT_TYPE_MASK) > RECORD_LAYER)
                        continue;

                /* A child that was being deleted may have left its slot to an unrelated entry. */
                if (!link_exists(store->segment, index, id))
                        continue;
                if (!only_uncommitted || (view.flags & SLOT_LEAF) ||
                    link_get(store->segment, view.id, LINK_SOURCE))
                        return view.id;
        }
        return 0;
}

/* For a removal that was refused with `r`: -EAGAIN if the child in its way, if any, was only a dead client's.
 */
static int reconsider(lamina_store *store, slot_id child, int r)
{
        if (child != 0) {
                KEEP_ERROR();

                if (unwanted_clear(store, child) > 0)
                        return -EAGAIN;
        }
        return r;
}

/* An image that has the layer, on top or further down. */
static slot_id find_image_of(const lamina_store *store, const struct entry *layer)
{
        struct entry image, entry;

        for (uint64_t cursor = 0; entry_next(store, RECORD_IMAGE, &cursor, &image);)
                for (slot_id id = image.record.parent; entry_shows(&image); id = entry.record.parent) {
                        if (id == layer->view.id)
                                return image.view.id;
                        if (entry_peek(store, id, &entry) < 0 || entry.record.depth <= layer->record.depth)
                                break;
                }
        return 0;
}

static bool next_tag(const lamina_store *store, slot_id image, uint32_t *cursor, struct entry *ret)
{
        while (entry_next_landmark(store, image, cursor, ret))
                if (entry_shows(ret))
                        return true;
        return false;
}

static int refuse_needed(const lamina_store *store, slot_id image)
{
        struct entry entry;

        if (!next_tag(store, image, &(uint32_t){ 0 }, &entry) && entry_peek(store, image, &entry) < 0)
                return -EAGAIN;
        return error_set(-EBUSY, "it is part of the image \"%s\" (remove that instead)", entry.record.name);
}

static int check_unused(const lamina_store *store, const struct entry *layer, uint64_t flags,
                        slot_id *ret_child)
{
        uint32_t n_handles, n_mounts;
        int r;

        hold_count(store->segment, layer->view.id, &n_handles, &n_mounts);
        if (n_mounts > 0) {
                r = flags & LAMINA_REMOVE_FORCE ? -EAGAIN : mount_entry_refuse_busy(store, layer->view.id);
                if (r < 0)
                        return r;
        }

        if ((flags & LAMINA_REMOVE_UNUSED) && n_handles > 0)
                return error_set(-EBUSY, "a client holds it");

        if ((flags & (LAMINA_REMOVE_CHILDLESS | LAMINA_REMOVE_UNUSED)) && !(layer->view.flags & SLOT_LEAF))
                *ret_child = find_child(store, layer->view.id, false);
        if (*ret_child != 0)
                return error_set(flags & LAMINA_REMOVE_UNUSED ? -EBUSY : -ENOTEMPTY, "it has children");
        return 0;
}

static int hide_layer(lamina_store *store, slot_id id, uint64_t flags, slot_id *ret_child)
{
        struct entry layer;
        slot_id image = 0;
        int r;

        if (entry_peek(store, id, &layer) < 0 || !entry_shows(&layer))
                return -EAGAIN;

        r = check_unused(store, &layer, flags, ret_child);
        if (r < 0)
                return r;

        if (layer.record.space == SPACE_CHAIN)
                image = find_image_of(store, &layer);
        if (image != 0 && !(layer.view.flags & SLOT_PINNED))
                return refuse_needed(store, image);

        /* While an image has it, it only loses its pin. */
        r = entry_update(store, id, NULL, (layer.view.flags & ~SLOT_PINNED) | (image ? 0 : SLOT_HIDDEN));
        if (r < 0)
                return r;

        if (image)
                event_emit(store, LAMINA_EVENT_CHANGED, id, &layer.record);
        else
                event_layer_gone(store, id, &layer.record);
        return 0;
}

static enum delete_pace pace_of(uint64_t flags)
{
        return flags & LAMINA_REMOVE_DEFER ? DELETE_LATER : DELETE_QUICKLY;
}

/* What stands in the way may be a dead client's. */
static int clear_mounts(lamina_store *store, slot_id id, uint64_t flags)
{
        return mount_entry_reap(store, id)
                       ?: flags & LAMINA_REMOVE_FORCE ? mount_entry_end_all(store, id)
                                                      : 0;
}

static int remove_layer(lamina_store *store, slot_id id, uint64_t flags)
{
        slot_id child = 0;
        int r;

        r = clear_mounts(store, id, flags);
        if (r < 0)
                return r;

        r = entry_begin(store, id, OPERATION_REMOVE);
        if (r < 0)
                return r == -ENOENT ? -EAGAIN : r;

        r = hide_layer(store, id, flags, &child);
        entry_end_at(store, id, pace_of(flags));
        return reconsider(store, child, r);
}

/*
 * Whether the image may lose its last name. Under LAMINA_REMOVE_UNUSED the caller is then the owner of its
 * top layer, so that the layer gets no new handle or child before end_with_top().
 */
static int begin_with_top(lamina_store *store, slot_id top, uint64_t flags)
{
        slot_id child;
        int r;

        if (top == 0)
                return 0;

        r = clear_mounts(store, top, flags) ?: mount_entry_refuse_busy(store, top);
        if (r < 0 || !(flags & LAMINA_REMOVE_UNUSED))
                return r;

        r = entry_begin(store, top, OPERATION_REMOVE);
        if (r < 0)
                return r == -ENOENT ? -EAGAIN : r;

        child = find_child(store, top, true);
        if (child == 0 && !hold_any(store->segment, top))
                return 0;

        entry_end(store, top);
        return reconsider(store, child, error_set(-EBUSY, "it is in use"));
}

static void end_with_top(lamina_store *store, slot_id top, uint64_t flags)
{
        if (top != 0 && (flags & LAMINA_REMOVE_UNUSED))
                entry_end_at(store, top, pace_of(flags));
}

static unsigned count_tags(const lamina_store *store, slot_id image)
{
        struct entry tag;
        unsigned n = 0;

        for (uint32_t cursor = 0; next_tag(store, image, &cursor, &tag);)
                n++;
        return n;
}

/* An image without a pin goes with its last tag, so the pin goes first: no kill leaves it behind untagged. */
static int remove_tag(lamina_store *store, const struct resolved *found, uint64_t flags)
{
        slot_id top = count_tags(store, found->image) <= 1 ? found->layer : 0;
        int r;

        r = begin_with_top(store, top, flags);
        if (r < 0)
                return r;

        r = entry_change_flags(store, found->image, 0, SLOT_PINNED);
        if (r >= 0)
                r = tag_drop(store, found->tag, found->image, pace_of(flags));
        end_with_top(store, top, flags);
        return r == -ENOENT ? -EAGAIN : r;
}

static int drop_pin_and_tags(lamina_store *store, slot_id image, uint64_t flags)
{
        struct entry tag;
        int r;

        r = entry_change_flags(store, image, 0, SLOT_PINNED);
        if (r < 0)
                return r == -ENOENT ? -EAGAIN : r;

        for (uint32_t cursor = 0; next_tag(store, image, &cursor, &tag);) {
                r = tag_drop(store, tag.view.id, image, pace_of(flags));
                if (r < 0 && r != -ENOENT)
                        return r;
        }

        /* A tag that has moved away meanwhile has pinned it again. */
        r = entry_change_flags(store, image, 0, SLOT_PINNED);
        return r == -ENOENT ? 0 : r;
}

static int remove_image(lamina_store *store, slot_id image, slot_id top, uint64_t flags)
{
        int r;

        if (count_tags(store, image) > 1 && !(flags & (LAMINA_REMOVE_FORCE | LAMINA_REMOVE_UNUSED)))
                return error_set(-EBUSY, "the image has several tags (remove them by name, or use --force)");

        r = begin_with_top(store, top, flags);
        if (r < 0)
                return r;

        r = drop_pin_and_tags(store, image, flags);
        end_with_top(store, top, flags);
        return r;
}

/* REPOSITORY@DIGEST speaks of that repository, and must not cost a name that the user gave the image. */
static int check_no_foreign_tag(const lamina_store *store, slot_id image, const char *ref, uint64_t flags)
{
        struct digest digest;
        struct entry tag;

        if (!ref || !docker_name_digest(ref, &digest) || (flags & LAMINA_REMOVE_FORCE))
                return 0;

        for (uint32_t cursor = 0; next_tag(store, image, &cursor, &tag);)
                if (!docker_names_share_repository(tag.record.name, ref))
                        return error_set(-EBUSY,
                                         "the image has the tag \"%.256s\" (remove that, or use --force)",
                                         tag.record.name);
        return 0;
}

static bool would_refuse(const lamina_store *store, const struct entry *layer, uint64_t flags)
{
        struct entry image;

        for (uint32_t cursor = 0; entry_next_landmark(store, layer->view.id, &cursor, &image);)
                if (entry_type(&image) == RECORD_IMAGE && count_tags(store, image.view.id) > 0)
                        return true;

        return (flags & (LAMINA_REMOVE_CHILDLESS | LAMINA_REMOVE_UNUSED)) &&
               find_child(store, layer->view.id, false);
}

/* Takes the tagged ones only by force. Returns 1 if that was all there is to do. */
static int remove_images_on(lamina_store *store, const struct entry *layer, uint64_t flags)
{
        struct entry image;
        bool any = false;

        /* A removal that will be refused must not cost an image first. */
        if (!(flags & LAMINA_REMOVE_FORCE) && would_refuse(store, layer, flags))
                return 0;

        for (uint32_t cursor = 0; entry_next_landmark(store, layer->view.id, &cursor, &image);)
                if (entry_type(&image) == RECORD_IMAGE &&
                    ((flags & LAMINA_REMOVE_FORCE) || count_tags(store, image.view.id) == 0)) {
                        int r = remove_image(store, image.view.id, layer->view.id, flags);

                        if (r < 0 && r != -EAGAIN)
                                return r;
                        any = true;
                }

        if (!any || entry_peek(store, layer->view.id, &image) < 0 || !entry_shows(&image))
                return any;

        /* Nothing of it is left to remove if only later images have it, as with an old checkpoint. */
        return !(image.view.flags & SLOT_PINNED) && find_image_of(store, &image) != 0;
}

static int find_by_id(const lamina_store *store, slot_id id, struct resolved *ret)
{
        if (entry_peek(store, id, &ret->entry) < 0 || !entry_shows(&ret->entry) ||
            entry_type(&ret->entry) > RECORD_IMAGE)
                return error_set(-ENOENT, "no layer or image has the id %" PRIu64, id);

        ret->tag = 0;
        ret->image = entry_type(&ret->entry) == RECORD_IMAGE ? id : 0;
        ret->layer = ret->image ? ret->entry.record.parent : id;
        return 0;
}

static int remove_once(lamina_store *store, const char *ref, const struct lamina_remove_options *options)
{
        struct resolved found;
        int r;

        r = ref || options->id == 0 ? resolve(store, ref, &found) : find_by_id(store, options->id, &found);
        if (r < 0)
                return r;

        if (options->id != 0 && options->id != found.layer && options->id != found.image)
                return error_set(-ESTALE, "the name now belongs to another layer or image");

        if (found.tag)
                return remove_tag(store, &found, options->flags);
        if (found.image)
                return check_no_foreign_tag(store, found.image, ref, options->flags)
                               ?: remove_image(store, found.image, found.layer, options->flags);

        if (found.entry.record.space == SPACE_CHAIN) {
                r = remove_images_on(store, &found.entry, options->flags);
                if (r != 0)
                        return r < 0 ? r : 0;
        }
        return remove_layer(store, found.layer, options->flags);
}

int remove_ref(lamina_store *store, const char *ref, const struct lamina_remove_options *options)
{
        int r;

        reap_now_and_then(store);

        while ((r = remove_once(store, ref, options)) == -EAGAIN)
                continue;

        if (r < 0 && ref)
                r = error_prefix(r, "cannot remove \"%.256s\"", ref);
        else if (r < 0)
                r = error_prefix(r, "cannot remove %" PRIu64, options->id);
        return r;
}
