/* SPDX-License-Identifier: Apache-2.0 */
/* An entry's name, links and holds against its record and against who is attached. */
#include <inttypes.h>

#include "check/check.h"
#include "shm/client.h"
#include "shm/link.h"

static bool is_ready(const lamina_store *store, slot_id id)
{
        struct slot_view view;

        return slot_peek(store->segment, slot_id_index(id), &view) >= 0 && view.id == id &&
               view.state == SLOT_READY;
}

static int unname(lamina_store *store, slot_id id)
{
        int r = slot_unname(store->segment, id);

        return r < 0 ? store_segment_error(store, r) : 0;
}

static void check_name(struct check *check, const struct entry *entry)
{
        const struct record *record = &entry->record;
        struct entry found;
        bool leads_here;

        if (record->space == SPACE_NONE)
                return;

        leads_here = entry_find(check->store, record->space, record->keyspace, record->name, &found) >= 0 &&
                     found.view.id == entry->view.id;

        if (entry_shows(entry) && !leads_here)
                check_found(check, "name", NOT_MENDED,
                            "its name does not lead to it (the segment is damaged: stop all clients, and "
                            "delete it)");
        else if (!entry_shows(entry) && !record_is_content(record) && leads_here)
                check_found(check, "name", MEND(check, unname(check->store, entry->view.id)),
                            "it was removed, but still has its name");
}

/* A tag that has moved has its one link in either position. */
static void check_links(struct check *check, const struct entry *entry)
{
        const slot_id id = entry->view.id;
        const slot_id targets[N_LINKS] = { entry_type(entry) == RECORD_MOUNT ? 0 : entry->record.parent,
                                           entry->record.source };
        lamina_store *store = check->store;

        for (unsigned position = 0; position < N_LINKS; position++) {
                uint32_t index = link_get(store->segment, id, position);

                if (index != 0 && index != slot_id_index(targets[0]) && index != slot_id_index(targets[1]))
                        check_found(check, "reference", MEND(check, (entry_unlink(store, id, position), 0)),
                                    "it keeps slot %" PRIu32 ", which its record does not name", index);
        }

        for (unsigned position = 0; position < N_LINKS; position++) {
                slot_id target = targets[position];

                if (target == 0)
                        continue;

                if (!is_ready(store, target))
                        check_found(check, "reference", NOT_MENDED,
                                    "what it is built on, %" PRIu64 ", is lost (remove it)", target);
                else if (link_get(store->segment, id, 0) != slot_id_index(target) &&
                         link_get(store->segment, id, 1) != slot_id_index(target))
                        check_found(check, "reference",
                                    MEND(check, entry_link(store, id, position, target, true)),
                                    "it does not keep %" PRIu64 ", which it is built on", target);
        }
}

/* A client that has only just died is swept up after in the usual way. This one never will be. */
static bool is_held_by_nobody(const struct segment *segment, const hold_t *hold, client_id holder)
{
        client_token token;

        if (holder >= client_limit(segment))
                return true;

        token = client_current_token(segment, holder);
        return client_is_dead(segment, holder) && !client_needs_sweep(segment, holder) &&
               atomic_load(hold) == holder && client_current_token(segment, holder) == token;
}

static bool is_mount_of(const lamina_store *store, uint32_t index, slot_id layer)
{
        struct slot_view view;
        struct entry mount;

        return slot_peek(store->segment, index, &view) >= 0 && entry_peek(store, view.id, &mount) >= 0 &&
               entry_type(&mount) == RECORD_MOUNT && mount.record.parent == layer;
}

static void check_holds(struct check *check, slot_id id)
{
        struct hold_cursor cursor = { 0 };
        lamina_store *store = check->store;
        uint32_t holder;

        for (hold_t *hold; (hold = hold_next(store->segment, id, &cursor, &holder));)
                if (holder & HOLDER_SLOT ? !is_mount_of(store, holder & ~HOLDER_SLOT, id)
                                         : is_held_by_nobody(store->segment, hold, holder))
                        check_found(check, "reference", MEND(check, (hold_drop(hold), 0)),
                                    "it is held by a %s that does not exist",
                                    holder & HOLDER_SLOT ? "mount" : "client");
}

int check_references(struct check *check, const struct entry *entry, void *userdata)
{
        (void) userdata;

        check_name(check, entry);
        check_links(check, entry);
        check_holds(check, entry->view.id);
        return 0;
}
