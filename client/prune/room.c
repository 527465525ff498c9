/* SPDX-License-Identifier: Apache-2.0 */
#include "prune/room.h"

#include <sys/param.h>
#include <sys/statvfs.h>

#include "prune/evict.h"
#include "shm/wait.h"
#include "store/event.h"

#define PAUSE_USEC 10000
#define REST_USEC 100000
#define PATIENCE_USEC USEC_PER_SEC /* with space that is on its way back, before more is evicted */
#define RECHECK_USEC (2 * USEC_PER_SEC)
#define TAR_ENTRY_MIN 512

static bool has_limit(const struct room *room)
{
        return room->settings[SETTING_MIN_FREE_BYTES] != 0 || room->settings[SETTING_MIN_FREE_INODES] != 0;
}

void room_init(struct room *room, lamina_store *store)
{
        KEEP_ERROR();

        *room = (struct room){ .store = store };
        (void) settings_load(store, room->settings);
}

static uint64_t lack(uint64_t free, uint64_t limit, uint64_t needed)
{
        return limit != 0 && free < limit + needed ? limit + needed - free : 0;
}

/* What is missing to have `needed` beside the limits. */
static struct amount shortfall(const struct room *room, struct amount needed)
{
        struct statvfs fs;

        if (fstatvfs(room->store->root_fd, &fs) < 0)
                return (struct amount){ 0 };

        return (struct amount){
                lack((uint64_t) fs.f_bavail * fs.f_frsize, room->settings[SETTING_MIN_FREE_BYTES],
                     needed.bytes),
                fs.f_files == 0 ? 0
                                : lack(fs.f_favail, room->settings[SETTING_MIN_FREE_INODES], needed.inodes),
        };
}

static bool is_nothing(struct amount amount)
{
        return amount.bytes == 0 && amount.inodes == 0;
}

static bool is_urgent(const struct room *room, struct amount missing)
{
        return missing.bytes > room->settings[SETTING_MIN_FREE_BYTES] / 2 ||
               missing.inodes > room->settings[SETTING_MIN_FREE_INODES] / 2;
}

/* XFS frees a deleted file's blocks in the background. Without this, the next image would go as well. */
static void await_space(const struct room *room, struct amount needed, struct amount before,
                        struct amount freed)
{
        for (uint64_t waited = 0; waited < REST_USEC; waited += PAUSE_USEC) {
                struct amount now = shortfall(room, needed);

                if (now.bytes <= before.bytes - MIN(before.bytes, freed.bytes) &&
                    now.inodes <= before.inodes - MIN(before.inodes, freed.inodes))
                        return;
                usleep(PAUSE_USEC);
        }
}

static int evict_and_tell(struct room *room, const struct inventory *inventory, const struct item *item)
{
        _cleanup_(description_done) struct description description = { 0 };
        int r;

        r = item_describe(room->store, inventory, item, &description)
                    ?: evict_item(room->store, item, room->settings[SETTING_PULL_GRACE_USEC]);
        if (r <= 0)
                return r == -ENOENT ? 0 : r;

        event_emit(room->store, LAMINA_EVENT_EVICTED, item->top,
                   &(struct record){ .kind = LAMINA_KIND_COMMITTED,
                                     .name = description.item.tags[0] ?: description.digest });
        room->n_evicted++;
        return 1;
}

/* Whoever has just imported an image should find it there, even on a disk that other files have filled. */
static void spare_newest(const struct room *room, struct inventory *inventory)
{
        struct item *newest = inventory->n_items > 0 ? &inventory->items[inventory->n_items - 1] : NULL;

        if (newest &&
            clock_usec(CLOCK_REALTIME) - newest->used_usec < room->settings[SETTING_PULL_GRACE_USEC])
                newest->expected = true;
}

enum outlook {
        OUTLOOK_NONE,     /* nothing more can be evicted */
        OUTLOOK_LATER,    /* something can in a while */
        OUTLOOK_DELETING, /* another client is freeing space */
        OUTLOOK_AGAIN,    /* things have changed: look again at once */
};

/* Returns an enum outlook. */
static int evict_some(struct room *room, struct amount needed, bool patient)
{
        _cleanup_(inventory_done) struct inventory inventory = { 0 };
        enum outlook outlook;
        int r;

        r = inventory_take(room->store, room->settings[SETTING_PULL_GRACE_USEC], &inventory);
        if (r < 0)
                return r;

        outlook = inventory.deleting ? OUTLOOK_DELETING : OUTLOOK_NONE;
        if (inventory.deleting && patient)
                return outlook;

        if (room->spare_newest)
                spare_newest(room, &inventory);
        evict_plan(&inventory, shortfall(room, needed));

        for (const struct item *item = inventory.items; item < inventory.items + inventory.n_items; item++) {
                struct amount missing;

                if (item->expected && !(item->flags & (LAMINA_SPACE_IN_USE | LAMINA_SPACE_KEEP)))
                        outlook = MAX(outlook, OUTLOOK_LATER);
                if (!item->chosen)
                        continue;

                /* Files take more than their recorded sizes, so the plan may be more than enough. */
                missing = shortfall(room, needed);
                if (is_nothing(missing))
                        return OUTLOOK_AGAIN;

                r = evict_and_tell(room, &inventory, item);
                if (r < 0)
                        return r;
                if (r > 0)
                        await_space(room, needed, missing, item->freed);
                outlook = MAX(outlook, r > 0 ? OUTLOOK_AGAIN : OUTLOOK_LATER);
        }
        return outlook;
}

/* Evicts until there is room, or nothing can be evicted just now. Returns an enum outlook. */
static int clean(struct room *room, struct amount needed)
{
        uint64_t deadline = clock_usec(CLOCK_MONOTONIC) + PATIENCE_USEC;

        /*
         * Not evict_leftovers(): a busy client's own deletions may never end, and their failure is not
         * ours.
         */
        (void) lamina_store_reap(room->store);

        while (!is_nothing(shortfall(room, needed))) {
                bool patient = clock_usec(CLOCK_MONOTONIC) < deadline;
                int r = evict_some(room, needed, patient);

                if (r == OUTLOOK_DELETING && patient)
                        usleep(PAUSE_USEC);
                else if (r != OUTLOOK_AGAIN)
                        return r;
        }
        return OUTLOOK_AGAIN;
}

int room_make(struct room *room, uint64_t tar_size, int (*tick)(void *userdata), void *userdata)
{
        /* Small files take whole blocks. */
        const struct amount needed = { 2 * tar_size, tar_size / TAR_ENTRY_MIN };
        uint64_t start = clock_usec(CLOCK_MONOTONIC), now = start;

        while (has_limit(room)) {
                struct amount missing = shortfall(room, needed);
                int r;

                if (is_nothing(missing) || (now < room->rest_until_usec && !is_urgent(room, missing)))
                        break;

                /* A failure to evict is no reason to fail a writer for whom there may yet be room. */
                r = clean(room, needed);
                if (r == OUTLOOK_AGAIN)
                        break;

                now = clock_usec(CLOCK_MONOTONIC);
                room->rest_until_usec = now + REST_USEC;
                if (r <= OUTLOOK_NONE || !is_urgent(room, missing) ||
                    now - start > room->settings[SETTING_PULL_GRACE_USEC])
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
        struct room room;
        NO_CANCEL();
        int r;

        r = store_require_direct(store, "make room");
        if (r < 0)
                return r;

        room_init(&room, store);
        room.spare_newest = true;

        if (has_limit(&room)) {
                r = is_nothing(shortfall(&room, nothing)) ? OUTLOOK_AGAIN : clean(&room, nothing);
                watch = r != OUTLOOK_AGAIN || has_writable_layer(store);
        }

        if (ret_again_usec)
                *ret_again_usec = watch ? RECHECK_USEC : UINT64_MAX;
        return r < 0 ? error_prefix(r, "cannot make room in the store %s", store->root)
                     : (int) room.n_evicted;
}
