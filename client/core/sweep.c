/* SPDX-License-Identifier: Apache-2.0 */
#include "core/sweep.h"

#include "core/entry.h"
#include "core/reap.h"
#include "shm/inspect.h"

/* Only a sweep's first obstacle is remembered. Other work that it left, and new requests, wait this long. */
#define RETRY_MSEC 1000

struct pass {
        int result;
        struct saved_error first_error;
        uint64_t obstacle; /* the object of a wait that timed out, or the index of a slot that failed */
        bool *named;       /* by id: a slot still names this dead client */
        client_id limit;
        bool mount_ended;
        bool mount_left;
};

bool sweep_is_needed(const lamina_store *store, const struct dead_clients *dead)
{
        uint64_t served = atomic_load(store_variable(store, VARIABLE_SWEEP_SERVED));

        return dead->tokens || atomic_load(store_variable(store, VARIABLE_SWEEP_WANTED)) != served;
}

/* Sweeps may end in another order than they began. */
static void mark_served(lamina_store *store, uint64_t requests)
{
        _Atomic uint64_t *served = store_variable(store, VARIABLE_SWEEP_SERVED);
        uint64_t seen = atomic_load(served);

        while (seen < requests && !atomic_compare_exchange_weak(served, &seen, requests))
                continue;
}

/* Changes with each death and each burial. */
static uint32_t sum_of(const struct dead_clients *dead)
{
        uint32_t sum = 0;

        for (client_id id = 1; dead->tokens && id < dead->limit; id++)
                sum += dead->tokens[id];
        return sum;
}

/* Whether one has just failed, nobody has died since, and what was in its way still is. */
static bool is_futile(lamina_store *store, const struct dead_clients *dead)
{
        uint64_t obstacle = atomic_load(store_variable(store, VARIABLE_SWEEP_OBSTACLE));
        uint64_t failed = atomic_load(store_variable(store, VARIABLE_SWEEP_FAILED));
        struct lock_view holder;
        struct slot_view view;

        if (obstacle == 0 || clock_age_msec(failed >> 32) >= RETRY_MSEC || (uint32_t) failed != sum_of(dead))
                return false;
        if (object_type(obstacle) != 0)
                return inspect_holder(store->segment, obstacle, &holder);
        return slot_peek(store->segment, obstacle, &view) >= 0 && reap_slot(store, view.id) < 0;
}

static void note_fate_of_mount(const lamina_store *store, slot_id id, struct pass *pass)
{
        struct slot_view view;

        if (slot_peek(store->segment, slot_id_index(id), &view) < 0 || view.id != id)
                pass->mount_ended = true;
        else if (view.owner == CLIENT_NOBODY)
                pass->mount_left = true;
}

/* An entry that was adopted and given up again names no dead client any more, but for their holds. */
static void note_clients_of(const lamina_store *store, slot_id id, struct pass *pass)
{
        struct hold_cursor cursor = { 0 };
        struct slot_view view;
        uint32_t holder;

        (void) hold_drop_dead(store->segment, id);
        if (slot_peek(store->segment, slot_id_index(id), &view) < 0 || view.id != id)
                return;

        if (view.owner < pass->limit)
                pass->named[view.owner] = true;
        while (view.state == SLOT_READY && hold_next(store->segment, id, &cursor, &holder))
                if (holder < pass->limit)
                        pass->named[holder] = true;
}

static void visit(lamina_store *store, const struct slot_view *view, struct pass *pass)
{
        bool is_mount = (view->flags & SLOT_TYPE_MASK) == RECORD_MOUNT;
        int r = reap_slot(store, view->id);

        if (is_mount)
                note_fate_of_mount(store, view->id, pass);
        if (pass->obstacle == 0)
                pass->obstacle = waiter_last_timeout() ?: r < 0 ? slot_id_index(view->id) : 0;
        if (r >= 0)
                return;

        /* A covered mount is no failure of the sweep, and has asked for another. */
        if (pass->result == 0 && !(is_mount && r == -EBUSY)) {
                pass->result = r;
                error_save(&pass->first_error);
        }
        note_clients_of(store, view->id, pass);
}

int sweep(lamina_store *store, struct dead_clients *dead)
{
        _cleanup_free_ bool *named = calloc(dead->limit, sizeof(*named));
        struct pass pass;
        uint64_t requests;

        if (!named)
                return error_oom();

        /* Mounts at one place come off only from the top. */
        do {
                requests = atomic_load(store_variable(store, VARIABLE_SWEEP_WANTED));
                pass = (struct pass){ .named = named, .limit = dead->limit };
                waiter_clear_timeout();

                for (uint32_t index = 1; index < segment_n_slots(store->segment); index++) {
                        struct slot_view view;

                        if (slot_peek(store->segment, index, &view) >= 0)
                                visit(store, &view, &pass);
                        else if (dead->tokens)
                                slot_forget_visitors(store->segment, index);
                }
        } while (pass.result == 0 && pass.mount_ended && pass.mount_left);

        for (client_id id = 1; dead->tokens && id < dead->limit; id++)
                if (dead->tokens[id] != 0 && !named[id]) {
                        client_bury(store->segment, dead->tokens[id]);
                        dead->tokens[id] = 0;
                }

        atomic_store(store_variable(store, VARIABLE_SWEEP_FAILED),
                     (uint64_t) clock_msec() << 32 | sum_of(dead));
        atomic_store(store_variable(store, VARIABLE_SWEEP_OBSTACLE), pass.obstacle);

        if (pass.result < 0)
                error_restore(&pass.first_error);
        else
                mark_served(store, requests);
        return pass.result;
}

/* A sweeper that dies is one more of the dead, and one that is stopped counts only for a while. */
int sweep_if_useful(lamina_store *store, struct dead_clients *dead)
{
        _Atomic uint64_t *began = store_variable(store, VARIABLE_SWEEP_BEGAN);
        const uint32_t cause = sum_of(dead) + atomic_load(store_variable(store, VARIABLE_SWEEP_WANTED));
        uint64_t seen = atomic_load(began), ours = (uint64_t) clock_msec() << 32 | cause;
        int r;

        do
                if ((uint32_t) seen == cause && clock_age_msec(seen >> 32) < RETRY_MSEC)
                        return 0;
        while (!atomic_compare_exchange_weak(began, &seen, ours));

        r = is_futile(store, dead) ? 0 : sweep(store, dead);
        atomic_compare_exchange_strong(began, &ours, 0);
        return r;
}
