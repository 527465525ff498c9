/* SPDX-License-Identifier: Apache-2.0 */
/*
 * What is where in the segment. Private to shm/.
 *
 * Consecutive releases share a live segment, so nothing here may move: new members take `spare` room, and
 * must mean "absent" while zero. Clients of another ABI read all but the mutexes, so every member has a
 * fixed size and alignment. Index 0 of each array is unused, and stands for "none".
 */
#pragma once

#include <assert.h>
#include <pthread.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <stddef.h>

#include "shm/segment.h"

#define SEGMENT_MAGIC UINT64_C(0x4d4853414e494d4c)
#define SEGMENT_VERSION 1

#define SLOTS_MAX (UINT32_C(1) << 21)
#define CELLS_MAX (UINT32_C(1) << 22)
#define CLIENTS_MAX (UINT32_C(1) << 15)
#define N_LOW_BUCKETS (UINT32_C(1) << 14)  /* for the names of as many slots */
#define N_HIGH_BUCKETS (UINT32_C(1) << 19) /* for those of all others */
#define N_STRIPES 2048
#define N_WAITS 1024
#define RING_WORDS (UINT32_C(1) << 17)

typedef _Atomic uint32_t shared32;
typedef _Atomic uint64_t shared64 __attribute__((aligned(8)));

struct lock {
        union {
                pthread_mutex_t mutex; /* robust and process-shared */
                uint64_t room[6];
        };
        shared32 holder; /* these two only serve to name the holder */
        shared32 since_msec;
};

/* A link of a hash chain. Its number is its slot's index, times two, plus its position there. */
struct node {
        shared32 hash; /* not 0 from before it is linked until after it is unlinked */
        shared32 next;
};

#define SLOT_HOLDS 7

/* Above this bit, `lock_ready` counts the threads that are on their way to the mutex. See slot_lock(). */
#define LOCK_READY UINT32_C(1)
#define LOCK_VISITOR UINT32_C(2)

struct slot {
        /* All that a lookup reads. */
        alignas(64) shared64 word; /* see slot-word.h */
        shared64 version;          /* what readers see; see blob.h */
        struct node nodes[2];      /* one for the name in `version`, one for another in `draft` */
        shared32 holds[SLOT_HOLDS];
        shared32 more_holds; /* a chain of cells */

        shared64 used_usec;
        shared64 draft; /* what the owner is about to make the version */
        shared64 progress;
        shared64 progress_total;
        shared32 since_msec; /* when the owner began */
        shared32 witness;    /* a slot that was seen to link to this one */
        shared32 sequence;
        shared32 marks;
        shared32 beats; /* rises while the owner is busy but has no progress to show */
        shared32 last_device;
        shared64 expected;

        struct lock lock;
        shared32 lock_ready; /* 0 until a new slot's first owner has set up its mutex; see LOCK_READY */
        shared32 lock_died;  /* a holder died, perhaps with a cell for holds that is in no chain */
};

#define CELL_WORDS 15
#define CELL_OF_HOLDS (UINT32_C(1) << 31)

struct cell {
        alignas(64) shared32 owner; /* a slot's index, perhaps with CELL_OF_HOLDS; 0 while free */
        shared32 next;
        union {
                shared64 words[CELL_WORDS];
                shared32 holds[2 * CELL_WORDS];
        };
};

/* Apart from the slots, so that a search for children reads 8 bytes a slot. */
struct links {
        shared32 to[2];
};

struct stripe {
        alignas(64) struct lock lock;
        shared32 removals; /* a reader that found nothing looks again if this has changed */
        uint32_t spare;
};

struct client {
        alignas(64) shared32 word; /* incarnation << 2 | enum client_state */
        shared32 pid;
        shared32 uid;
        shared32 locking; /* threads of a guest that hold or want a mutex; see domain.c */
        shared64 attached_usec;
        shared64 command[2];
        shared32 flushing;   /* threads in flush_alone() */
        shared32 segment_fd; /* in its process; see shows_its_mark() */
        uint32_t spare[4];
        shared64 counters[16]; /* carried on by the entry's next user, so that sums never fall */
};

struct wait {
        shared32 client; /* 0 while free */
        shared32 since_msec;
        shared64 object;
};

struct pool {
        shared32 capacity; /* all below this is backed by memory; never touch what is not */
        shared32 cursor;   /* the first release's; it is on the line that every read uses */
};

struct header {
        shared64 magic; /* written last */
        uint32_t version;
        uint32_t abi;
        struct segment_identity identity;
        shared64 pid_namespace;
        shared32 draining; /* guests of the previous PID namespace may still hold mutexes */
        shared32 watched;  /* not 0 while the ring may have a reader; see ring.c */
        uint64_t generation_floor;
        shared64 private_flushes; /* how many have begun; see flush.c */
        uint64_t spare[15];

        alignas(64) shared64 variables[32];

        alignas(64) struct pool slots;
        struct pool cells;
        struct pool clients;

        alignas(64) shared64 ring_head; /* in words */
        shared32 ring_bell;
        shared32 ring_sleeps; /* rises before a direct reader sleeps */
        shared32 ring_woken;  /* what that was before the last wake-up */

        alignas(64) shared64 flush_leader; /* when it began << 32 | its client token */
        shared32 flush_started;
        shared32 flush_finished;
        shared32 flush_failures;
        shared32 flush_bell;
        shared32 flush_private;    /* writers that are flushing for themselves, or died at it */
        shared32 flush_scout_msec; /* when a writer last left a late leader; see flush.c */
        shared64 flush_overtaken;  /* when that writer was done << 32 | when that leader began */

        alignas(64) shared32 slot_cursor; /* where to look for a free one */
        shared32 cell_cursor;
};

/* A sparse file of this size is mapped once; the last four arrays are backed as they grow. */
struct layout {
        union {
                struct header header;
                char header_room[4096];
        };
        struct wait waits[N_WAITS];
        struct stripe stripes[N_STRIPES];
        shared64 ring[RING_WORDS];
        shared32 low_buckets[N_LOW_BUCKETS];
        shared32 high_buckets[N_HIGH_BUCKETS];
        shared64 landmarks[SLOTS_MAX / 64]; /* a bit a slot */

        struct client clients[CLIENTS_MAX];
        struct links links[SLOTS_MAX];
        struct slot slots[SLOTS_MAX];
        struct cell cells[CELLS_MAX];
};

static_assert(sizeof(struct lock) == 56, "the layout is fixed");
static_assert(sizeof(struct slot) == 192, "the layout is fixed");
static_assert(sizeof(struct cell) == 128, "the layout is fixed");
static_assert(sizeof(struct stripe) == 64, "the layout is fixed");
static_assert(sizeof(struct client) == 192, "the layout is fixed");
static_assert(offsetof(struct client, counters) == 64, "the layout is fixed");
static_assert(offsetof(struct header, variables) == 256, "the layout is fixed");
static_assert(offsetof(struct header, flush_leader) == 640, "the layout is fixed");
static_assert(offsetof(struct header, slot_cursor) == 704, "the layout is fixed");
static_assert(sizeof(struct layout) == 966217728, "the layout is fixed");

#define N_RECYCLED 8

/* One process's attachment. */
struct segment {
        struct layout *at;
        int fd;
        int lease_fd;      /* borrowed; negative while not a client */
        client_id client;  /* 0 while not a client */
        uint64_t guest_of; /* our PID namespace, unless it is the host's */
        uint64_t timeout_usec;

        /* Indexes that this client has freed, or 0. Only hints, since anyone may take those. */
        _Atomic uint32_t recycled_slots[N_RECYCLED];
        _Atomic uint32_t recycled_cells[N_RECYCLED];
};

#define relaxed_load(pointer) atomic_load_explicit((pointer), memory_order_relaxed)
#define relaxed_store(pointer, value) atomic_store_explicit((pointer), (value), memory_order_relaxed)
