/* SPDX-License-Identifier: Apache-2.0 */
#include "prune/min-free.h"

#include <sys/param.h>
#include <sys/statvfs.h>

#include "common/closed-stdio.h"
#include "core/event.h"
#include "prune/evict.h"
#include "shm/wait.h"

#define PAUSE_USEC 10000
#define REST_USEC 100000
#define PATIENCE_USEC USEC_PER_SEC /* with space that is on its way back, before more is evicted */
#define RECHECK_USEC (2 * USEC_PER_SEC)
#define TAR_ENTRY_MIN 512

static bool has_limit(const struct min_free *guard)
{
        return guard->settings[SETTING_MIN_FREE_BYTES] != 0 || guard->settings[SETTING_MIN_FREE_INODES] != 0;
}

void min_free_init(struct min_free *guard, lamina_store *store)
{
        KEEP_ERROR();

        *guard = (struct min_free){ .store = store };
        (void) settings_load(store, guard->settings);
}

static uint64_t lack(uint64_t free, uint64_t limit, uint64_t needed)
{
        return limit != 0 && free < limit + needed ? limit + needed - free : 0;
}

/* What is missing to have `needed` beside the limits. */
static struct amount shortfall(const struct min_free *guard, struct amount needed)
{
        struct statvfs fs;

        if (fstatvfs(guard->store->root_fd, &fs) < 0)
                return (struct amount){ 0 };

        return (struct amount){
                lack((uint64_t) fs.f_bavail * fs.f_frsize, guard->settings[SETTING_MIN_FREE_BYTES],
                     needed.bytes),
                fs.f_files == 0 ? 0
                                : lack(fs.f_favail, guard->settings[SETTING_MIN_FREE_INODES], needed.inodes),
        };
}

static bool is_nothing(struct amount amount)
{
        return amount.bytes == 0 && amount.inodes == 0;
}

static bool is_urgent(const struct min_free *guard, struct amount missing)
{
        return missing.bytes > guard->settings[SETTING_MIN_FREE_BYTES] / 2 ||
               missing.inodes > guard->settings[SETTING_MIN_FREE_INODES] / 2;
}

/* XFS frees a deleted file's blocks in the background. Without this, the next image would go as well. */
static void await_space(const struct min_free *guard, struct amount needed, struct amount before,
                        struct amount freed)
{
        for (uint64_t waited = 0; waited < REST_USEC; waited += PAUSE_USEC) {
                struct amount now = shortfall(guard, needed);

                if (now.bytes <= before.bytes - MIN(before.bytes, freed.bytes) &&
                    now.inodes <= before.inodes - MIN(before.inodes, freed.inodes))
                        return;
                usleep(PAUSE_USEC);
        }
}

static int evict_and_tell(struct min_free *guard, const struct inventory *inventory, const struct item *item)
{
        _cleanup_(description_done) struct description description = { 0 };
        int r;

        r = item_describe(guard->store, inventory, item, &description)
                    ?: evict_item(guard->store, item, guard->settings[SETTING_PULL_GRACE_USEC]);
        if (r <= 0)
                return r == -ENOENT ? 0 : r;

        event_emit(guard->store, LAMINA_EVENT_EVICTED, item->top,
                   &(struct record){ .kind = LAMINA_KIND_COMMITTED,
                                     .name = description.item.tags[0] ?: description.digest });
        guard->n_evicted++;
        return 1;
}

/* Whoever has just imported an image should find it there, even on a disk that other files have filled. */
static void spare_newest(const struct min_free *guard, struct inventory *inventory)
{
        struct item *newest = inventory->n_items > 0 ? &inventory->items[inventory->n_items - 1] : NULL;

        if (newest &&
            clock_usec(CLOCK_REALTIME) - newest->used_usec < guard->settings[SETTING_PULL_GRACE_USEC])
                newest->expected = true;
}

/* Such an image is the only copy of a job's work. A clock that was set back ends nobody's grace. */
static void spare_unpushed(const struct min_free *guard, struct inventory *inventory)
{
        const uint64_t now = clock_usec(CLOCK_REALTIME);

        for (struct item *item = inventory->items; item < inventory->items + inventory->n_items; item++)
                item->awaits_push =
                        item->unpushed_usec != 0 &&
                        now - MIN(now, item->unpushed_usec) < guard->settings[SETTING_COMMIT_GRACE_USEC];
}

enum outlook {
        OUTLOOK_NONE,     /* nothing more can be evicted */
        OUTLOOK_LATER,    /* something can in a while */
        OUTLOOK_DELETING, /* another client is freeing space */
        OUTLOOK_AGAIN,    /* things have changed: look again at once */
};

/* Returns an enum outlook. */
static int evict_some(struct min_free *guard, struct amount needed, bool patient)
{
        _cleanup_(inventory_done) struct inventory inventory = { 0 };
        enum outlook outlook;
        int r;

        r = inventory_take(guard->store, guard->settings[SETTING_PULL_GRACE_USEC], &inventory);
        if (r < 0)
                return r;

        outlook = inventory.deleting ? OUTLOOK_DELETING : OUTLOOK_NONE;
        if (inventory.deleting && patient)
                return outlook;

        if (guard->spare_newest)
                spare_newest(guard, &inventory);
        spare_unpushed(guard, &inventory);
        inventory_put_replaceable_first(&inventory);
        evict_plan(&inventory, shortfall(guard, needed));

        for (const struct item *item = inventory.items; item < inventory.items + inventory.n_items; item++) {
                struct amount missing;

                if (item->expected && !item->awaits_push &&
                    !(item->flags & (LAMINA_SPACE_IN_USE | LAMINA_SPACE_KEEP)))
                        outlook = MAX(outlook, OUTLOOK_LATER);
                if (!item->chosen)
                        continue;

                /* Others free space too, so the plan may be more than enough. */
                missing = shortfall(guard, needed);
                if (is_nothing(missing))
                        return OUTLOOK_AGAIN;

                r = evict_and_tell(guard, &inventory, item);
                if (r < 0)
                        return r;
                if (r > 0)
                        await_space(guard, needed, missing, item->freed);
                outlook = MAX(outlook, r > 0 ? OUTLOOK_AGAIN : OUTLOOK_LATER);
        }
        return outlook;
}

/* Evicts until there is room, or nothing can be evicted just now. Returns an enum outlook. */
static int clean(struct min_free *guard, struct amount needed)
{
        uint64_t deadline = clock_usec(CLOCK_MONOTONIC) + PATIENCE_USEC;

        /*
         * Not evict_leftovers(): a busy client's own deletions may never end, and their failure is not
         * ours.
         */
        (void) lamina_store_reap(guard->store);

        while (!is_nothing(shortfall(guard, needed))) {
                bool patient = clock_usec(CLOCK_MONOTONIC) < deadline;
                int r = evict_some(guard, needed, patient);

                if (r == OUTLOOK_DELETING && patient)
                        usleep(PAUSE_USEC);
                else if (r != OUTLOOK_AGAIN)
                        return r;
        }
        return OUTLOOK_AGAIN;
}

int min_free_ensure(struct min_free *guard, uint64_t tar_size, int (*tick)(void *userdata), void *userdata)
{
        /* Small files take whole blocks. */
        const struct amount needed = { 2 * tar_size, tar_size / TAR_ENTRY_MIN };
        uint64_t start = clock_usec(CLOCK_MONOTONIC), now = start;

        while (has_limit(guard)) {
                struct amount missing = shortfall(guard, needed);
                int r;

                if (is_nothing(missing) || (now < guard->rest_until_usec && !is_urgent(guard, missing)))
                        break;

                /* A failure to evict is no reason to fail a writer for whom there may yet be room. */
                r = clean(guard, needed);
                if (r == OUTLOOK_AGAIN)
                        break;

                now = clock_usec(CLOCK_MONOTONIC);
                guard->rest_until_usec = now + REST_USEC;
                if (r <= OUTLOOK_NONE || !is_urgent(guard, missing) ||
                    now - start > guard->settings[SETTING_PULL_GRACE_USEC])
                        break;

                r = tick(userdata);
                if (r < 0)
                        return r;
                usleep(REST_USEC);
        }
        return 0;
}

static bool has_writable_layer(const lamina_store *store)
{
        struct entry entry;

        for (uint64_t cursor = 0; entry_next(store, RECORD_LAYER, &cursor, &entry);)
                if (entry.record.kind == LAMINA_KIND_ACTIVE)
                        return true;
        return false;
}

int lamina_store_make_room(lamina_store *store, uint64_t *ret_again_usec)
{
        const struct amount nothing = { 0 };
        bool watch = false;
        struct min_free guard;
        NO_CANCEL();
        GUARD_STDIO();
        int r;

        r = store_require_direct(store, "make room");
        if (r < 0)
                return r;

        min_free_init(&guard, store);
        guard.spare_newest = true;

        if (has_limit(&guard)) {
                r = is_nothing(shortfall(&guard, nothing)) ? OUTLOOK_AGAIN : clean(&guard, nothing);
                watch = r != OUTLOOK_AGAIN || has_writable_layer(store);
        }

        if (ret_again_usec)
                *ret_again_usec = watch ? RECHECK_USEC : UINT64_MAX;
        return r < 0 ? error_prefix(r, "cannot make room in the store %s", store->root)
                     : (int) guard.n_evicted;
}
