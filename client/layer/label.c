/* SPDX-License-Identifier: Apache-2.0 */
#include "layer/label.h"

#include <inttypes.h>

#include "core/entry.h"
#include "core/event.h"
#include "records/labels.h"
#include "shm/wait.h"

static int refuse_unknown(slot_id id)
{
        return error_set(-ENOENT, "no layer or image has the id %" PRIu64, id);
}

static int load_labelled(const lamina_store *store, slot_id id, struct entry *entry)
{
        int r = entry_load(store, id, entry);

        if (r == -ENOENT || (r >= 0 && (entry->view.state != SLOT_READY || entry_type(entry) > RECORD_IMAGE)))
                return refuse_unknown(id);
        return r;
}

int lamina_get_labels(lamina_store *store, uint64_t id, struct lamina_label **ret, size_t *ret_n)
{
        ENTRY(entry);
        int r;

        r = ret && ret_n ? store_check(store) : error_set(-EINVAL, "the place for the labels is NULL");
        if (r >= 0)
                r = load_labelled(store, id, &entry);
        return r < 0 ? r : labels_unpack(entry.record.labels, ret, ret_n);
}

int label_set_owned(lamina_store *store, slot_id id, const struct lamina_label *labels, size_t n_labels,
                    bool replace)
{
        _cleanup_free_ void *merged = NULL;
        ENTRY(entry);
        size_t size;
        int r;

        r = load_labelled(store, id, &entry);
        if (r < 0)
                return r;
        if (!entry_shows(&entry))
                return refuse_unknown(id);

        r = labels_merge(replace ? (struct bytes){ 0 } : entry.record.labels, labels, n_labels, &merged,
                         &size);
        if (r >= 0) {
                entry.record.labels = (struct bytes){ merged, size };
                if (!labels_find(entry.record.labels, LABEL_KEEP))
                        entry.record.flags &= ~RECORD_KEEPS;
                entry.record.updated_usec = clock_usec(CLOCK_REALTIME);
                r = entry_update(store, id, &entry.record, entry.view.flags);
        }
        if (r < 0)
                return error_prefix(r, "cannot label \"%s\"", entry.record.name);

        if (entry_type(&entry) == RECORD_LAYER)
                event_emit(store, LAMINA_EVENT_CHANGED, id, &entry.record);
        return 0;
}

int label_set(lamina_store *store, slot_id id, const struct lamina_label *labels, size_t n_labels,
              bool replace)
{
        int r = entry_begin(store, id, OPERATION_UPDATE);

        if (r < 0)
                return r == -ENOENT ? refuse_unknown(id) : r;

        r = label_set_owned(store, id, labels, n_labels, replace);
        entry_end(store, id);
        return r;
}
