/* SPDX-License-Identifier: Apache-2.0 */
#include "core/unwanted.h"

#include "core/entry.h"
#include "shm/client.h"
#include "shm/link.h"
#include "shm/wait.h"

static bool peek(const lamina_store *store, slot_id id, struct slot_view *ret)
{
        return slot_peek(store->segment, slot_id_index(id), ret) >= 0 && ret->id == id;
}

static uint32_t next_referrer(const lamina_store *store, const struct slot_view *view, uint32_t after)
{
        return view->flags & SLOT_LEAF ? 0 : link_next(store->segment, view->id, after);
}

static bool is_wanted(lamina_store *store, const struct slot_view *view);

/* A reference from a free slot is damage, which only a repair clears away. */
static bool index_is_wanted(lamina_store *store, uint32_t index)
{
        struct slot_view view;

        return slot_peek(store->segment, index, &view) < 0 || is_wanted(store, &view);
}

/* Each reference is read again afterwards: an heir may have dropped it, and its client's id or slot be
 * reused. */
static bool is_wanted(lamina_store *store, const struct slot_view *view)
{
        struct segment *segment = store->segment;
        struct hold_cursor cursor = { 0 };
        struct slot_view again;
        uint32_t holder;

        if (view->state == SLOT_DYING)
                return false;
        if (view->state == SLOT_RESERVED)
                return view->operation != OPERATION_RECOVER && !client_probe(segment, view->owner) &&
                       peek(store, view->id, &again) && again.state != SLOT_DYING &&
                       again.operation != OPERATION_RECOVER;
        if (view->flags & SLOT_PINNED)
                return true;

        for (const hold_t *hold; (hold = hold_next(segment, view->id, &cursor, &holder));)
                if ((holder & HOLDER_SLOT ? index_is_wanted(store, holder & ~HOLDER_SLOT)
                                          : !client_probe(segment, holder)) &&
                    atomic_load(hold) == holder)
                        return true;

        for (uint32_t index = 0; (index = next_referrer(store, view, index)) != 0;)
                if (index_is_wanted(store, index) && link_exists(segment, index, view->id))
                        return true;
        return false;
}

static int clear(lamina_store *store, const struct slot_view *view);

static int clear_index(lamina_store *store, uint32_t index)
{
        struct slot_view view;

        return slot_peek(store->segment, index, &view) < 0 || is_wanted(store, &view) ? 0
                                                                                      : clear(store, &view);
}

/* Takes one step with each of the entry's keepers, and then with the entry. */
static int clear(lamina_store *store, const struct slot_view *view)
{
        struct hold_cursor cursor = { 0 };
        uint32_t holder;
        int r = 0;

        while (r >= 0 && hold_next(store->segment, view->id, &cursor, &holder))
                if (holder & HOLDER_SLOT)
                        r = clear_index(store, holder & ~HOLDER_SLOT);
        for (uint32_t index = 0; r >= 0 && (index = next_referrer(store, view, index)) != 0;)
                r = clear_index(store, index);
        if (r >= 0)
                r = entry_wait(store, view->id, store->timeout_usec, NULL, NULL);
        if (r < 0)
                return r;

        r = hold_drop_dead(store->segment, view->id) ?: slot_collect(store->segment, view->id);
        if (r <= 0)
                return r < 0 ? store_segment_error(store, r) : 0;
        return delete_entry(store, view->id, DELETE_QUICKLY);
}

int unwanted_clear(lamina_store *store, slot_id id)
{
        uint64_t deadline = clock_usec(CLOCK_MONOTONIC) + store->timeout_usec;
        struct slot_view view;

        while (peek(store, id, &view) && view.state != SLOT_DYING) {
                int r;

                if (is_wanted(store, &view))
                        return 0;

                /* A leftover that resists, such as a covered mount, really does keep the entry. */
                r = clear(store, &view);
                if (r < 0 && r != -ETIMEDOUT)
                        return 0;

                /* Waits for a mutex are short here, so they are repeated. */
                if (r < 0 && clock_usec(CLOCK_MONOTONIC) >= deadline)
                        return r;
        }
        return 1;
}
