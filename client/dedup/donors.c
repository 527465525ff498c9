/* SPDX-License-Identifier: Apache-2.0 */
#include "dedup/donors.h"

#include <endian.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/random.h>

#include "base/io.h"
#include "base/text.h"
#include "base/walk.h"
#include "records/format.h"
#include "shm/crash.h"

#define RUNS_USUAL 6
#define RUNS_MAX 64 /* more can only pile up while a merger is stopped, and are then passed over */
#define MERGE_RATIO 4

#define LISTINGS_MAX 4

#define BIDS_MAX 100
#define SCRATCH_RUN "run" /* a file that has lost its last name cannot be linked again */

struct donors {
        struct walker walker;
        struct donor_index index;
        const struct donors *earlier; /* while it is being opened: of the runs in here, only note the names */
        const char *own_bid;          /* likewise: cancel every bid but this one */
        bool has_news, missed_one;
        size_t n_runs;
        struct run runs[RUNS_MAX]; /* the smallest first */
};

static bool has_run(const struct donors *donors, const char *name)
{
        for (size_t i = 0; donors && i < donors->n_runs; i++)
                if (strcmp(donors->runs[i].name, name) == 0)
                        return true;
        return false;
}

static int open_run(struct walker *walker, int dir_fd, const char *name, unsigned type)
{
        struct donors *donors = (struct donors *) walker;
        struct run *run = &donors->runs[donors->n_runs];
        int r;

        if (strstr(name, DONORS_BID)) {
                if (donors->own_bid && strcmp(name, donors->own_bid) != 0)
                        donors->missed_one |= unlinkat(dir_fd, name, 0) < 0;
                return WALK_SKIP;
        }

        if (type != DT_REG || donors->n_runs == RUNS_MAX || has_run(donors, name))
                return WALK_SKIP;

        if (has_run(donors->earlier, name)) {
                *run = (struct run){ .fd = -EBADF };
                text_copy(run->name, sizeof(run->name), name);
                donors->n_runs++;
                return 0;
        }

        r = run_open(dir_fd, name, run);
        if (r >= 0) {
                donors->n_runs++;
                donors->has_news = true;
        } else
                run_close(run);
        donors->missed_one |= r == -ENOENT;

        /* A run has a name only when it is whole, so this one was torn by a power cut. */
        if (r == -EBADMSG)
                (void) unlinkat(dir_fd, name, 0);
        return 0;
}

static int compare_sizes(const void *a, const void *b)
{
        const struct run *x = a, *y = b;

        return (x->n_donors > y->n_donors) - (x->n_donors < y->n_donors);
}

static int open_since(const struct donor_index *index, const struct donors *earlier, const char *own_bid,
                      struct donors **ret)
{
        struct donors *donors = calloc(1, sizeof(*donors));

        if (!donors)
                return -ENOMEM;

        donors->walker.visit = open_run;
        donors->index = *index;
        donors->earlier = earlier;
        donors->own_bid = own_bid;

        /* A run or a bid that went after it was listed may live on under a name that was not listed. */
        donors->missed_one = true;
        for (unsigned i = 0; i < LISTINGS_MAX && TAKE_VALUE(donors->missed_one, false); i++)
                (void) walk(index->root_fd, STORE_DONORS, &donors->walker);
        qsort(donors->runs, donors->n_runs, sizeof(*donors->runs), compare_sizes);

        donors->earlier = NULL;
        donors->own_bid = NULL;
        *ret = donors;
        return 0;
}

int donors_open(const struct donor_index *index, struct donors **ret)
{
        return open_since(index, NULL, NULL, ret);
}

void donors_freep(struct donors **donors)
{
        for (size_t i = 0; *donors && i < (*donors)->n_runs; i++)
                run_close(&(*donors)->runs[i]);
        free(TAKE_PTR(*donors));
}

uint64_t donor_key(const struct digest *digest)
{
        uint64_t key;

        memcpy(&key, digest->bytes, sizeof(key));
        return be64toh(key);
}

bool donors_are_none(const struct donors *donors)
{
        return donors->n_runs == 0;
}

static bool is_live(const struct donors *donors, const struct donor *donor)
{
        return donors->index.exists(donors->index.userdata, donor->layer);
}

int donors_find(struct donors *donors, uint64_t key, int (*visit)(void *userdata, const struct donor *donor),
                void *userdata)
{
        struct run_cursor cursor;
        int r = 0;

        for (size_t i = 0; r == 0 && i < donors->n_runs; i++) {
                if (donors->runs[i].n_donors == 0)
                        continue;

                run_seek(&donors->runs[i], key, &cursor);
                for (const struct donor *donor; r == 0 && (donor = run_peek(&cursor)) && donor->key <= key;
                     cursor.used++)
                        if (donor->key == key && is_live(donors, donor))
                                r = visit(userdata, donor);
        }
        return r;
}

/* Takes the lowest donor of all the cursors. */
static bool take_next(struct run_cursor *cursors, size_t n, struct donor *ret)
{
        struct run_cursor *lowest = NULL;

        for (size_t i = 0; i < n; i++) {
                const struct donor *donor = run_peek(&cursors[i]);

                if (donor && (!lowest || donor_compare(donor, ret) < 0)) {
                        lowest = &cursors[i];
                        *ret = *donor;
                }
        }
        if (lowest)
                lowest->used++;
        return lowest;
}

/* A kill may leave the new run beside the old ones. The next merge then drops the repeats. */
static int merge(const struct donors *donors, int dir_fd, const struct run *runs, size_t n)
{
        _cleanup_(run_writer_free) struct run_writer writer = { .fd = -EBADF };
        _cleanup_free_ struct run_cursor *cursors = calloc(n, sizeof(*cursors));
        struct donor donor, last = { 0 };
        uint64_t total = 0, nonce;
        char name[sizeof(runs->name)];
        int r;

        if (!cursors || getentropy(&nonce, sizeof(nonce)) < 0)
                return -errno;
        (void) snprintf(name, sizeof(name), "merged-%" PRIx64, nonce);

        for (size_t i = 0; i < n; i++) {
                run_seek_all(&runs[i], &cursors[i]);
                total += runs[i].n_donors;
        }

        r = run_writer_begin(dir_fd, total, &writer);
        while (r >= 0 && take_next(cursors, n, &donor))
                if (donor_compare(&last, &donor) < 0 && is_live(donors, &donor)) {
                        last = donor;
                        r = run_writer_add(&writer, &donor);
                }
        if (r >= 0)
                r = run_writer_end(&writer, true) ?: run_writer_name(&writer, dir_fd, name);
        CRASH_POINT("donors-merged");

        for (size_t i = 0; r >= 0 && i < n; i++)
                (void) unlinkat(dir_fd, runs[i].name, 0);
        return r;
}

/* Takes in each next run that is not much larger than those before it, so a donor is rewritten only rarely.
 */
static void merge_smallest(const struct donors *donors, int dir_fd)
{
        uint64_t total = 0;
        size_t n = 0;

        if (donors->n_runs <= RUNS_USUAL)
                return;

        while (n < donors->n_runs &&
               (n <= donors->n_runs - RUNS_USUAL || donors->runs[n].n_donors <= total * MERGE_RATIO))
                total += donors->runs[n++].n_donors;
        (void) merge(donors, dir_fd, donors->runs, n);
}

/* Keys are random, so the first donors are a fair sample. */
static void merge_stale(const struct donors *donors, int dir_fd)
{
        for (size_t i = 0; i < donors->n_runs; i++) {
                unsigned n_seen = 0, n_dead = 0;
                struct run_cursor cursor;

                run_seek_all(&donors->runs[i], &cursor);
                for (const struct donor *donor; n_seen < 8 * RUN_BATCH && (donor = run_peek(&cursor));
                     cursor.used++, n_seen++)
                        n_dead += !is_live(donors, donor);
                if (n_dead * MERGE_RATIO >= n_seen)
                        (void) merge(donors, dir_fd, &donors->runs[i], 1);
        }
}

/* Nobody waits for the lock: whoever has it is doing the same work. */
static void tidy(const struct donor_index *index, void (*how)(const struct donors *donors, int dir_fd))
{
        _cleanup_close_ int dir_fd = directory_open(index->root_fd, STORE_DONORS);
        _cleanup_(donors_freep) struct donors *donors = NULL;

        if (dir_fd < 0 || flock(dir_fd, LOCK_EX | LOCK_NB) < 0)
                return;
        if (donors_open(index, &donors) >= 0)
                how(donors, dir_fd);

        /* Closing would not do: a child that another thread has forked shares the lock. */
        (void) flock(dir_fd, LOCK_UN);
}

/*
 * Names a run at a moment when its layer has caught up with all others, and waits for nobody. The run is
 * linked as a bid, all other bids are cancelled, and then the bid is renamed, which fails if it was cancelled
 * too. Of two that bid at once, at least one sees the other: as a bid, or as a run.
 */
static int name_when_caught_up(const struct donor_index *index, int dir_fd, const char *name,
                               const struct donors_follower *follower)
{
        _cleanup_(donors_freep) struct donors *seen = NULL;
        char bid[sizeof(seen->runs->name)];

        (void) snprintf(bid, sizeof(bid), "%s" DONORS_BID, name);
        for (unsigned n = 1; n < BIDS_MAX; n++) {
                struct donors *news;
                int r;

                if (linkat(follower->scratch_fd, SCRATCH_RUN, dir_fd, bid, 0) < 0 && errno != EEXIST)
                        return -errno;
                r = open_since(index, seen ?: follower->seen, bid, &news);
                if (r < 0)
                        return r;
                donors_freep(&seen);
                seen = news;
                CRASH_POINT("donors-bid");

                if (news->has_news)
                        follower->catch_up(follower->userdata, news);
                else if (!news->missed_one && renameat(dir_fd, bid, dir_fd, name) == 0)
                        return 0;
        }

        (void) unlinkat(dir_fd, bid, 0);
        return renameat(follower->scratch_fd, SCRATCH_RUN, dir_fd, name) < 0 ? -errno : 0;
}

int donors_add(const struct donor_index *index, uint64_t layer, const struct file_row *rows, size_t n_rows,
               bool flush, const struct donors_follower *follower)
{
        _cleanup_close_ int dir_fd = directory_open(index->root_fd, STORE_DONORS);
        _cleanup_(run_writer_free) struct run_writer writer = { .fd = -EBADF };
        _cleanup_free_ struct donor *donors = calloc(n_rows + 1, sizeof(*donors));
        char name[17];
        int r;

        if (dir_fd < 0 || !donors)
                return dir_fd < 0 ? dir_fd : -ENOMEM;

        for (size_t i = 0; i < n_rows; i++)
                donors[i] = (struct donor){ rows[i].key, layer, i + 1 };
        qsort(donors, n_rows, sizeof(*donors), donor_compare);

        /* Of equal files the last is enough. It is also the one that has not run out of links. */
        r = run_writer_begin(dir_fd, n_rows, &writer);
        for (size_t i = 0; r >= 0 && i < n_rows; i++)
                if (i == 0 || donors[i].key != donors[i - 1].key)
                        r = run_writer_add(&writer, &donors[i]);

        (void) snprintf(name, sizeof(name), "%" PRIx64, layer);
        if (r >= 0)
                r = run_writer_end(&writer, flush);
        CRASH_POINT("donors-written");

        if (r >= 0 && follower && writer.n_donors > 0) {
                r = run_writer_name(&writer, follower->scratch_fd, SCRATCH_RUN)
                            ?: name_when_caught_up(index, dir_fd, name, follower);
                (void) unlinkat(follower->scratch_fd, SCRATCH_RUN, 0);
        } else if (r >= 0)
                r = run_writer_name(&writer, dir_fd, name);
        CRASH_POINT("donors-added");

        tidy(index, merge_smallest);
        return r;
}

void donors_compact(const struct donor_index *index)
{
        tidy(index, merge_stale);
}
