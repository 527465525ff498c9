/* SPDX-License-Identifier: Apache-2.0 */
/* One process's connection to a store, and the objects that it hands out. */
#pragma once

#include <lamina.h>
#include <pthread.h>
#include <stdbool.h>
#include <sys/queue.h>

#include "base/error.h"
#include "base/thread.h"
#include "core/delete-thread.h"
#include "core/kept-mount.h"
#include "records/table.h"
#include "shm/hold.h"

/* The segment's shared words. */
enum variable {
        VARIABLE_TABLE_SIZE,
        VARIABLE_DURABLE_GENERATION, /* a rebuild would find a generation at least this high */
        VARIABLE_SWEEP_WANTED,       /* counts the requests for a sweep, and only ever rises */
        VARIABLE_ORPHANS,            /* set from a rebuild until directories without a record are gone */
        VARIABLE_UPKEEP_MSEC,
        VARIABLE_PROBE_CURSOR,
        VARIABLE_SWEEP_SERVED,   /* how many of those requests came before a sweep that succeeded */
        VARIABLE_SWEEP_OBSTACLE, /* what kept the last sweep from finishing, or 0; see core/sweep.c */
        VARIABLE_SWEEP_FAILED,   /* when that was << 32 | a sum of the dead that it left */
        VARIABLE_SWEEP_BEGAN,    /* when upkeep began one << 32 | a sum of what for; 0 once it has ended */

        VARIABLE_SHARED_MOUNTS = 16, /* set once a client has found that the kernel mounts the shared form */
        VARIABLE_EVENT_LABELS = 20,  /* set once a watcher has asked for labels on events */
        VARIABLE_GATED_MOUNTS,       /* the same for files that arrive through a gate */

        VARIABLE_TABLE_CHANGED_NSEC =
                24,             /* the table's ctime when a client last left; see store/restored.h */
        VARIABLE_TABLE_DIFFERS, /* a check has found records that the segment lacks */
};

/* A handle. Inside the library it may also be on an image or a mount. */
struct lamina_layer {
        LIST_ENTRY(lamina_layer) siblings;
        lamina_store *store;
        slot_id id;
        hold_t *hold;
        char holder[32]; /* in place of `hold`, for remote/: the unique name of the service that has it */
        char chain_id[LAMINA_DIGEST_SIZE];
};

struct lamina_mountpoint {
        LIST_ENTRY(lamina_mountpoint) siblings;
        lamina_store *store;
        slot_id id;
        hold_t *hold;
        void *remote; /* in place of `hold`, for remote/ */
        int fd;
        char *path;
        bool lasting;
};

/* For mount/private-clone.c. Made when first wanted, and kept until the store is closed. */
struct private_clone {
        int fd;
        uint64_t origin; /* the unique id of the mount that it was, or could not be, cloned from */
};

struct lamina_store {
        LIST_ENTRY(lamina_store) siblings;
        struct segment *segment; /* mapped read-only where `remote` is set */
        struct remote *remote;   /* set where changes go through the service */

        /* Set with `remote`, since a read-only mapping does not keep the store from getting another segment.
         */
        int (*check_segment)(const lamina_store *store);

        char *root;
        char *segment_path;
        char id[33];
        char keyspace[LAMINA_KEYSPACE_MAX + 1];
        uint64_t timeout_usec;
        bool rootless;
        bool forked;
        bool read_only; /* opened for a rescue: the segment is this process's own, and nothing is written */

        /* Negative where `remote` is set. */
        int root_fd;
        int layers_fd;
        int lock_fd;
        struct table table;

        pthread_mutex_t mutex; /* guards all below, and is held over nothing slow */
        int last_use_fd;
        int reap_fd;
        struct private_clone private_clone;
        struct kept_mount kept_mount;
        LIST_HEAD(, lamina_layer) handles;
        LIST_HEAD(, lamina_mountpoint) mountpoints;
        LIST_HEAD(, arrival) arrivals; /* see content/arrival.h */
        struct delete_thread deleter;
};

static inline _Atomic uint64_t *store_variable(const lamina_store *store, enum variable variable)
{
        return segment_variable(store->segment, variable);
}

/* Whether the store can be used at all: it is not NULL, not a copy in a forked child, and not outdated. */
static inline int store_check(const lamina_store *store)
{
        int r;

        if (!store)
                return error_set(-EINVAL, "the store is NULL");
        if (store->forked)
                return error_set(-ECHILD, "the store was opened before a fork (open it again in the child)");

        r = store->check_segment ? store->check_segment(store) : 0;
        return r < 0 ? r : 0;
}

static inline int store_check_cursor(const lamina_store *store, const uint64_t *cursor)
{
        return cursor ? store_check(store) : error_set(-EINVAL, "the cursor is NULL");
}

/* As store_check(), and refuses a client that goes through the service. `what` is a verb, such as "check". */
int store_require_direct(const lamina_store *store, const char *what);

/* Sets the message for an error from shm/. For -ETIMEDOUT it names the holder. */
int store_segment_error(const lamina_store *store, int code);

/* An unattached store that a fork will disarm, and its end. */
int store_new(lamina_store **ret);
void store_freep(lamina_store **pointer);

/* The lock file is opened and closed through these, so that no child can inherit it unnoticed. */
int store_open_lock(lamina_store *store);
void store_close_lock(lamina_store *store);
