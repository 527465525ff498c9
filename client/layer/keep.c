/* SPDX-License-Identifier: Apache-2.0 */
#include "layer/keep.h"

#include "layer/label.h"
#include "records/labels.h"

static bool is_named(const lamina_store *store, const struct entry *image)
{
        struct entry tag;

        for (uint32_t cursor = 0; entry_next_landmark(store, image->view.id, &cursor, &tag);)
                if (entry_shows(&tag) && (tag.record.flags & RECORD_KEEPS))
                        return true;
        return image->record.flags & RECORD_KEEPS;
}

int keep_follow_tag(lamina_store *store, struct record *tag, slot_id next)
{
        struct lamina_label keep = { LABEL_KEEP, NULL };
        ENTRY(previous);
        int r;

        r = entry_load(store, tag->parent, &previous);
        if (r < 0 && r != -ENOENT)
                return r;
        if (r >= 0)
                keep.value = labels_find(previous.record.labels, LABEL_KEEP);

        if (!keep.value || (!(tag->flags & RECORD_KEEPS) && is_named(store, &previous))) {
                tag->flags &= ~RECORD_KEEPS;
                return 0;
        }

        tag->flags |= RECORD_KEEPS;
        return label_set(store, next, &keep, 1, false);
}

int keep_confirm(lamina_store *store, slot_id id, const char *value)
{
        ENTRY(image);
        int r;

        r = entry_begin(store, id, OPERATION_UPDATE);
        if (r < 0)
                return r == -ENOENT ? 0 : r;

        r = entry_load(store, id, &image);
        if (r >= 0 && entry_shows(&image) && !labels_find(image.record.labels, LABEL_KEEP))
                r = label_set_owned(store, id, &(struct lamina_label){ LABEL_KEEP, value }, 1, false);
        entry_end(store, id);
        return r;
}

void keep_release(lamina_store *store, slot_id id)
{
        struct entry image;
        KEEP_ERROR();

        if (entry_begin(store, id, OPERATION_UPDATE) < 0)
                return;
        if (entry_peek(store, id, &image) >= 0 && !is_named(store, &image))
                (void) label_set_owned(store, id, &(struct lamina_label){ LABEL_KEEP, NULL }, 1, false);
        entry_end(store, id);
}

int keep_set_named(lamina_store *store, slot_id id, bool named)
{
        ENTRY(entry);
        int r = entry_load(store, id, &entry);

        if (r < 0 || !!(entry.record.flags & RECORD_KEEPS) == named)
                return r;

        entry.record.flags ^= RECORD_KEEPS;
        return entry_update(store, id, &entry.record, entry.view.flags);
}
