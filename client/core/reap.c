/* SPDX-License-Identifier: Apache-2.0 */
#include "core/reap.h"

#include <stdio.h>
#include <sys/inotify.h>

#include "common/closed-stdio.h"
#include "core/delete.h"
#include "core/entry.h"
#include "core/event.h"
#include "core/mount-entry.h"
#include "core/sweep.h"
#include "shm/crash.h"
#include "shm/ring.h"
#include "shm/wait.h"

#define UPKEEP_INTERVAL_MSEC 250

/* All that a sweep waits for others when its caller came for something else. Enough to let a mount finish. */
#define UPKEEP_BUDGET_USEC (2 * USEC_PER_MSEC)

/* A probe walks the kernel's list of all leases, so asking about all of thousands would be slow. */
#define PROBES_AT_A_TIME 32

/* Among so many clients, an open's few probes cost much and cover little. */
#define CROWD (8 * PROBES_AT_A_TIME)

void reap_later(lamina_store *store, slot_id id)
{
        if (id != 0)
                slot_abandon(store->segment, id);
        atomic_fetch_add(store_variable(store, VARIABLE_SWEEP_WANTED), 1);
}

static int recover_ready(lamina_store *store, slot_id id)
{
        int r;

        r = entry_settle(store, id);
        if (r >= 0)
                r = mount_entry_settle(store, id);
        if (r < 0) {
                reap_later(store, id);
                return r;
        }

        slot_free_strays(store->segment, id);

        /* It may have died between a change and its event. */
        event_lost(store);
        entry_end(store, id);
        return 0;
}

static int recover_unready(lamina_store *store, slot_id id)
{
        int r;

        slot_condemn(store->segment, id);

        r = slot_tidy(store->segment, id);
        if (r < 0) {
                r = store_segment_error(store, r);
                reap_later(store, id);
                return r;
        }

        slot_free_strays(store->segment, id);
        delete_stale_overflow(store, id);
        return delete_entry(store, id, DELETE_QUICKLY);
}

int reap_owner(lamina_store *store, slot_id id)
{
        struct slot_view view;
        int r;

        r = slot_adopt(store->segment, id);
        if (r <= 0)
                return r < 0 ? store_segment_error(store, r) : 0;
        CRASH_POINT("slot-adopted");

        client_count(store->segment, COUNTER_RECOVERIES, 1);
        r = slot_peek(store->segment, slot_id_index(id), &view);
        if (r < 0)
                return r;

        return view.state == SLOT_READY ? recover_ready(store, id) : recover_unready(store, id);
}

int reap_slot(lamina_store *store, slot_id id)
{
        int r;

        r = reap_owner(store, id);
        if (r < 0)
                return r;

        r = hold_drop_dead(store->segment, id);
        if (r < 0)
                return store_segment_error(store, r);

        delete_if_unused(store, id);
        return 0;
}

static void probe_and_sweep(lamina_store *store, uint32_t index, bool with_mounts)
{
        struct hold_cursor cursor = { 0 };
        struct slot_view view;
        uint32_t holder;

        if (slot_peek(store->segment, index, &view) < 0)
                return;

        if (view.owner != 0)
                client_probe(store->segment, view.owner);

        while (hold_next(store->segment, view.id, &cursor, &holder))
                if (!(holder & HOLDER_SLOT))
                        client_probe(store->segment, holder);
                else if (with_mounts)
                        probe_and_sweep(store, holder & ~HOLDER_SLOT, false);

        (void) reap_slot(store, view.id);
}

void reap_entry(lamina_store *store, slot_id id)
{
        bool upkeep = waiter_set_upkeep(true);
        KEEP_ERROR();

        probe_and_sweep(store, slot_id_index(id), true);
        waiter_set_upkeep(upkeep);
}

/* Asks the kernel about `max_probes` clients, going on from where the last search ended. */
static int find_dead(lamina_store *store, unsigned max_probes, struct dead_clients *dead)
{
        _Atomic uint64_t *cursor = store_variable(store, VARIABLE_PROBE_CURSOR);
        client_id start = atomic_load(cursor) % dead->limit;

        for (client_id i = 0; i < dead->limit; i++) {
                client_id id = (start + i) % dead->limit;
                client_token token;

                if (max_probes > 0 && !client_is_dead(store->segment, id)) {
                        client_probe(store->segment, id);
                        if (--max_probes == 0)
                                atomic_store(cursor, id + 1);
                }

                /* In this order: a token that is taken later might be of a client that died after the sweep
                 * began. */
                token = client_current_token(store->segment, id);
                if (!client_needs_sweep(store->segment, id))
                        continue;

                dead->tokens = dead->tokens ?: calloc(dead->limit, sizeof(*dead->tokens));
                if (!dead->tokens)
                        return error_oom();
                dead->tokens[id] = token;
        }
        return 0;
}

/* Upkeep, whose caller came for something else, asks about a few clients and repeats no futile sweep. */
static int reap(lamina_store *store, bool thoroughly)
{
        struct dead_clients dead = { .limit = client_limit(store->segment) };
        bool upkeep;
        int r;

        r = find_dead(store, thoroughly ? UINT32_MAX : PROBES_AT_A_TIME, &dead);
        if (r < 0 || !sweep_is_needed(store, &dead))
                return r;

        upkeep = waiter_set_upkeep(true);
        r = thoroughly ? sweep(store, &dead) : sweep_if_useful(store, &dead);
        waiter_set_upkeep(upkeep);
        free(dead.tokens);

        if (atomic_load(store_variable(store, VARIABLE_ORPHANS)))
                delete_thread_add(store, DELETE_THREAD_ORPHANS);
        return r;
}

static void reap_some(lamina_store *store)
{
        KEEP_ERROR();

        atomic_store(store_variable(store, VARIABLE_UPKEEP_MSEC), clock_msec());
        ring_forget_readers(store->segment);
        waiter_set_budget(UPKEEP_BUDGET_USEC);
        (void) reap(store, false);
        waiter_set_budget(WAIT_NO_BUDGET);
}

void reap_now_and_then(lamina_store *store)
{
        _Atomic uint64_t *last = store_variable(store, VARIABLE_UPKEEP_MSEC);
        uint64_t seen = atomic_load(last);
        uint32_t now = clock_msec();

        kept_mount_expire(store, 0);
        if (now - (uint32_t) seen >= UPKEEP_INTERVAL_MSEC && atomic_compare_exchange_strong(last, &seen, now))
                reap_some(store);
}

/* A client takes the lowest free id, so a high one tells of a crowd. */
void reap_on_opening(lamina_store *store)
{
        if (client_self(store->segment) < CROWD)
                reap_some(store);
        else
                reap_now_and_then(store);
}

int lamina_store_reap(lamina_store *store)
{
        char events[4096];
        NO_CANCEL();
        GUARD_STDIO();
        int r, fd;

        r = store_check(store);
        if (r < 0 || store->remote)
                return r;

        pthread_mutex_lock(&store->mutex);
        fd = store->reap_fd;
        pthread_mutex_unlock(&store->mutex);
        while (fd >= 0 && read(fd, events, sizeof(events)) > 0)
                continue;

        r = reap(store, true);
        return r < 0 ? error_prefix(r, "cannot clean up after a dead client") : 0;
}

int lamina_store_reap_fd(lamina_store *store)
{
        char path[32];
        NO_CANCEL();
        GUARD_STDIO();
        int r;

        r = store_require_direct(store, "watch for dead clients");
        if (r < 0)
                return r;

        (void) snprintf(path, sizeof(path), "/proc/self/fd/%d", store->lock_fd);

        pthread_mutex_lock(&store->mutex);
        if (store->reap_fd < 0) {
                store->reap_fd = inotify_init1(IN_CLOEXEC | IN_NONBLOCK);
                if (store->reap_fd >= 0 && inotify_add_watch(store->reap_fd, path, IN_CLOSE_WRITE) < 0)
                        closep(&store->reap_fd);
        }
        r = store->reap_fd < 0 ? error_errno(-errno, "cannot watch for dead clients") : store->reap_fd;
        pthread_mutex_unlock(&store->mutex);
        return r;
}
