/* SPDX-License-Identifier: Apache-2.0 */
#include "prune/evict.h"

#include "core/event.h"
#include "core/last-use.h"
#include "core/orphans.h"
#include "shm/client.h"
#include "shm/crash.h"

static void amount_add(struct amount *sum, struct amount more)
{
        sum->bytes += more.bytes;
        sum->inodes += more.inodes;
}

void evict_plan(struct inventory *inventory, struct amount wanted)
{
        struct item *const items = inventory->items;
        struct amount freed = { 0 };
        size_t reached = 0;

        for (size_t i = 0; i < inventory->n_items; i++)
                if (items[i].chosen)
                        amount_add(&freed, inventory_remove(inventory, &items[i]));

        for (; reached < inventory->n_items && (freed.bytes < wanted.bytes || freed.inodes < wanted.inodes);
             reached++)
                if (!items[reached].chosen && item_may_go(&items[reached]))
                        amount_add(&freed, inventory_remove(inventory, &items[reached]));

        /* An old base image, say, whose layers a newer one keeps: losing its tag would gain nothing. */
        for (size_t i = 0; i < reached; i++)
                if (!items[i].chosen && item_may_go(&items[i])) {
                        items[i].chosen = !inventory_keeps_top(inventory, &items[i]);
                        if (!items[i].chosen)
                                inventory_restore(inventory, &items[i]);
                }

        /* Once more in the order of eviction, in which a shared layer counts for the last to keep it. */
        for (size_t i = 0; i < inventory->n_items; i++)
                if (items[i].chosen)
                        inventory_restore(inventory, &items[i]);
        for (size_t i = 0; i < inventory->n_items; i++)
                if (items[i].chosen)
                        items[i].freed = inventory_remove(inventory, &items[i]);
}

struct eviction {
        lamina_store *store;
        const struct item *item;
        uint64_t grace_usec;
};

/* In the order of note_entry(). A create or a tag since the inventory shows in the time of use. */
static bool is_idle(const struct eviction *eviction)
{
        const struct segment *segment = eviction->store->segment;
        const struct item *item = eviction->item;
        uint64_t used_usec;

        if (hold_any(segment, item->id) || hold_any(segment, item->top) ||
            last_use_is_expected(eviction->store, item->top, eviction->grace_usec))
                return false;

        used_usec = slot_note(segment, item->top, NOTE_USED_USEC);
        return used_usec == 0 || used_usec == item->used_usec;
}

static int unpin_owned(const struct eviction *eviction, slot_id id)
{
        lamina_store *store = eviction->store;
        struct entry entry;
        bool is_tag;
        int r;

        r = entry_peek(store, id, &entry);
        if (r < 0)
                return r;

        is_tag = entry_type(&entry) == RECORD_TAG;
        if (!(entry.view.flags & SLOT_PINNED) || (is_tag && entry.record.parent != eviction->item->id))
                return 0;
        if (!is_idle(eviction) || (is_tag && !eviction->item->tagged))
                return -EAGAIN;

        r = item_is_kept(store, eviction->item->id, eviction->item->top);
        if (r != 0)
                return r < 0 ? r : -EAGAIN;

        r = entry_update(store, id, NULL, (entry.view.flags & ~SLOT_PINNED) | (is_tag ? SLOT_HIDDEN : 0));
        if (r < 0)
                return r;

        if (is_tag)
                event_emit(store, LAMINA_EVENT_UNTAGGED,
                           eviction->item->top == eviction->item->id ? 0 : eviction->item->top,
                           &(struct record){ .kind = LAMINA_KIND_COMMITTED, .name = entry.record.name });
        else if (entry_type(&entry) == RECORD_LAYER)
                event_emit(store, LAMINA_EVENT_CHANGED, id, &entry.record);
        return 1;
}

/*
 * A pull takes its handles, and then becomes the owner of the tag or the image to set it. So either we see a
 * handle or what follows it, or the pull comes after us and sets anew what we have removed.
 */
static int unpin(const struct eviction *eviction, slot_id id)
{
        int r = entry_begin(eviction->store, id, OPERATION_REMOVE);

        if (r < 0)
                return r == -ENOENT ? 0 : r;

        r = unpin_owned(eviction, id);
        CRASH_POINT("evict-unpinned");
        entry_end_at(eviction->store, id, DELETE_FULLY);
        return r;
}

/* An image without a pin goes with its last tag, so the pin goes first: no kill leaves it behind untagged. */
int evict_item(lamina_store *store, const struct item *item, uint64_t grace_usec)
{
        const struct eviction eviction = { store, item, grace_usec };
        int r = unpin(&eviction, item->id);
        bool any = r > 0;

        for (const struct noted_tag *tag = item->tags; r >= 0 && tag; tag = tag->next) {
                r = unpin(&eviction, tag->id);
                any |= r > 0;
        }
        if (r < 0)
                return r == -EAGAIN ? 0 : r;

        client_count(store->segment, COUNTER_EVICTIONS, any);
        return any;
}

int evict_leftovers(lamina_store *store)
{
        int reaped = lamina_store_reap(store);

        return (delete_thread_drain(store) ?: orphans_remove(store)) ?: reaped;
}
