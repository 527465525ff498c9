/* SPDX-License-Identifier: Apache-2.0 */
#include "layer/label-ref.h"

#include <string.h>

#include "core/resolve.h"
#include "layer/keep.h"
#include "layer/label.h"
#include "layer/own-tag.h"
#include "records/labels.h"

struct changes {
        const struct lamina_label *labels;
        size_t n;
        bool replace;
};

static bool is_tagged(const lamina_store *store, slot_id image)
{
        struct entry tag;

        for (uint32_t cursor = 0; entry_next_landmark(store, image, &cursor, &tag);)
                if (entry_shows(&tag))
                        return true;
        return false;
}

/* From a cursor of 0. Returns 0 at the end. */
static slot_id next_companion(const lamina_store *store, const struct resolved *found, uint32_t *cursor)
{
        struct entry image;

        if (found->image)
                return (*cursor)++ == 0 ? found->layer : 0;

        while (found->entry.record.space == SPACE_CHAIN &&
               entry_next_landmark(store, found->layer, cursor, &image))
                if (entry_type(&image) == RECORD_IMAGE && !is_tagged(store, image.view.id))
                        return image.view.id;
        return 0;
}

/* Puts the labels of `id`, if it is still there, over `*all`. */
static int overlay_labels(lamina_store *store, slot_id id, void **all, size_t *size)
{
        _cleanup_free_ struct lamina_label *labels = NULL;
        _cleanup_free_ void *old = TAKE_PTR(*all);
        size_t n = 0;
        int r;

        r = lamina_get_labels(store, id, &labels, &n);
        return r < 0 && r != -ENOENT ? r : labels_merge((struct bytes){ old, *size }, labels, n, all, size);
}

int lamina_get_labels_ref(lamina_store *store, const char *ref, struct lamina_label **ret, size_t *ret_n)
{
        _cleanup_free_ void *all = NULL;
        struct resolved found;
        uint32_t cursor = 0;
        size_t size = 0;
        int r;

        r = ret && ret_n ? store_check(store) : error_set(-EINVAL, "the place for the labels is NULL");
        if (r >= 0)
                r = resolve(store, ref, &found);
        for (slot_id id; r >= 0 && (id = next_companion(store, &found, &cursor)) != 0;)
                r = overlay_labels(store, id, &all, &size);
        if (r >= 0)
                r = overlay_labels(store, found.image ?: found.layer, &all, &size);
        return r < 0 ? r : labels_unpack((struct bytes){ all, size }, ret, ret_n);
}

static int delete_from_companion(lamina_store *store, slot_id id, const struct changes *changes)
{
        _cleanup_free_ struct lamina_label *labels = NULL;
        size_t n = 0, n_deleted = 0;
        int r;

        r = lamina_get_labels(store, id, &labels, &n);
        for (size_t i = 0; r >= 0 && i < n; i++) {
                const struct lamina_label *change =
                        labels_last_change(changes->labels, changes->n, labels[i].key);

                if (change ? !change->value : changes->replace)
                        labels[n_deleted++] = (struct lamina_label){ labels[i].key, NULL };
        }
        if (r >= 0 && n_deleted > 0)
                r = label_set(store, id, labels, n_deleted, false);
        return r == -ENOENT ? 0 : r;
}

/* Notes on the tag, or else the image, that it was named. -EAGAIN if the ref stands for another by now. */
static int set_with_keep(lamina_store *store, const struct resolved *found, const struct changes *changes)
{
        const slot_id named = found->tag ?: found->image;
        struct entry entry;
        int r;

        r = entry_begin(store, named, OPERATION_UPDATE);
        if (r < 0)
                return r == -ENOENT ? -EAGAIN : r;

        if (entry_peek(store, named, &entry) < 0 || !entry_shows(&entry) ||
            (found->tag && entry.record.parent != found->image))
                r = -EAGAIN;
        if (r >= 0)
                r = (found->tag ? label_set : label_set_owned)(store, found->image, changes->labels,
                                                               changes->n, changes->replace);
        if (r >= 0)
                r = keep_set_named(store, named, true);
        if (r >= 0 && found->tag)
                r = keep_confirm(store, found->image,
                                 labels_last_change(changes->labels, changes->n, LABEL_KEEP)->value);

        entry_end(store, named);
        return r;
}

static int forget_keeping_tags(lamina_store *store, slot_id image)
{
        struct entry tag;
        int r = 0;

        for (uint32_t cursor = 0; r >= 0 && entry_next_landmark(store, image, &cursor, &tag);) {
                const slot_id id = tag.view.id;

                if (!(tag.record.flags & RECORD_KEEPS) || entry_begin(store, id, OPERATION_UPDATE) < 0)
                        continue;
                if (entry_peek(store, id, &tag) >= 0 && tag.record.parent == image)
                        r = keep_set_named(store, id, false);
                entry_end(store, id);
        }
        return r;
}

int label_set_ref(lamina_store *store, const char *ref, const struct lamina_label *labels, size_t n_labels,
                  bool replace)
{
        const struct lamina_label *keep = labels_last_change(labels, n_labels, LABEL_KEEP);
        const struct changes changes = { labels, n_labels, replace };
        struct resolved found;
        uint32_t cursor = 0;
        int r;

        do {
                r = resolve(store, ref, &found);
                if (r >= 0)
                        r = found.image && keep && keep->value
                                    ? set_with_keep(store, &found, &changes)
                                    : label_set(store, found.image ?: found.layer, labels, n_labels, replace);
        } while (r == -EAGAIN);

        if (r >= 0 && found.image && (keep ? !keep->value : replace))
                r = forget_keeping_tags(store, found.image);
        for (slot_id id; r >= 0 && (id = next_companion(store, &found, &cursor)) != 0;)
                r = delete_from_companion(store, id, &changes);
        return r;
}

int label_keep_tag(lamina_store *store, const char *tag, const struct lamina_label *labels, size_t n_labels)
{
        const struct lamina_label *keep = labels_last_change(labels, n_labels, LABEL_KEEP);
        char digest[LAMINA_DIGEST_SIZE];
        const char *ref = keep ? own_tag_ref(store, tag, digest) : NULL;
        const int r = ref ? label_set_ref(store, ref, keep, 1, false) : 0;

        return r == -ENOENT ? 0 : r;
}

int label_keep_image(lamina_store *store, slot_id id, const struct lamina_label *labels, size_t n_labels)
{
        const struct lamina_label *keep = labels_last_change(labels, n_labels, LABEL_KEEP);

        return keep && keep->value ? label_set(store, id, keep, 1, false) : 0;
}

int label_leave_out_keep(const struct lamina_label **labels, size_t *n_labels, struct lamina_label **ret)
{
        int r = labels_check(*labels, *n_labels);
        size_t n = 0;

        if (r < 0)
                return r;

        *ret = calloc(*n_labels + 1, sizeof(**ret));
        if (!*ret)
                return error_oom();

        for (size_t i = 0; i < *n_labels; i++)
                if (strcmp((*labels)[i].key, LABEL_KEEP) != 0)
                        (*ret)[n++] = (*labels)[i];
        *labels = *ret;
        *n_labels = n;
        return 0;
}
