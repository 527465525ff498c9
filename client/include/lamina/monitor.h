/* SPDX-License-Identifier: Apache-2.0 */
/* Watching a store: totals, clients, waits and events. Nothing here takes a lock. */
#pragma once

#include <lamina/common.h>

LAMINA_BEGIN_DECLS

struct lamina_status {
        uint64_t struct_size;
        uint64_t flags;
        uint64_t n_layers; /* of all keyspaces, removed ones that are still kept included */
        uint64_t n_images;
        uint64_t n_tags;
        uint64_t n_mounts;
        uint64_t n_handles;
        uint64_t n_clients;
        uint64_t n_pending; /* half made, or being deleted */
        uint64_t segment_size;
        /* Totals since the segment was built. */
        uint64_t creates;
        uint64_t removes;
        uint64_t mounts;
        uint64_t unmounts;
        uint64_t imports;
        uint64_t flushes;
        uint64_t flush_usec;
        uint64_t waits;
        uint64_t wait_usec;
        uint64_t recoveries;
        char segment[LAMINA_PATH_SIZE];
        /* More totals; see struct lamina_counts. */
        uint64_t pulls;
        uint64_t downloaded_bytes;
        uint64_t spared_bytes;
        uint64_t cache_hits;
        uint64_t cache_misses;
        uint64_t evictions; /* by a prune, or to keep space free */
};

#define LAMINA_STATUS_BUS (UINT64_C(1) << 0)      /* this client goes through the service */
#define LAMINA_STATUS_ROOTLESS (UINT64_C(1) << 1) /* the store belongs in a user namespace */

LAMINA_API int lamina_store_status(lamina_store *store, struct lamina_status *status);

struct lamina_counts {
        uint64_t struct_size;
        uint64_t flags;
        uint64_t pulls;            /* that have succeeded */
        uint64_t downloaded_bytes; /* of layers, by failed pulls too */
        uint64_t spared_bytes;     /* of layers, that were not downloaded since the store had their files */
        uint64_t cache_hits;       /* layers that a pull needed, and of which it downloaded nothing */
        uint64_t cache_misses;     /* the others */
};

/* Adds to the store's totals. lamina_pull() does so itself: this is for a program with its own downloader. */
LAMINA_API int lamina_store_count(lamina_store *store, const struct lamina_counts *counts);

struct lamina_client_info {
        uint64_t struct_size;
        uint64_t pid;
        uint64_t uid;
        uint64_t attached_usec;
        char command[16];
};

/* These iterate over attached clients, and over the owners of a layer's handles. Start with `*cursor` at 0.
 */
LAMINA_API int lamina_client_next(lamina_store *store, uint64_t *cursor, struct lamina_client_info *info);
LAMINA_API int lamina_holder_next(lamina_store *store, uint64_t layer_id, uint64_t *cursor,
                                  struct lamina_client_info *info);

#define LAMINA_LOCK_WAITING (UINT64_C(1) << 0) /* the client waits for it, instead of holding it */

struct lamina_lock_info {
        uint64_t struct_size;
        uint64_t flags;
        uint64_t object; /* the same for a holder and those who wait for it */
        uint64_t id;     /* of the layer, image or mount; 0 for none */
        uint64_t pid;
        uint64_t age_usec;
        uint64_t done; /* an import's progress, in bytes */
        uint64_t total;
        char type[16];      /* "slot", "stripe", "reservation" or "flush" */
        char operation[16]; /* of a reservation, such as "create", "import" or "mount" */
        char command[16];
        char name[LAMINA_NAME_MAX + 8];
};

/* Iterates over who holds a lock, a reservation or the flush, and who waits. Start with `*cursor` at 0. */
LAMINA_API int lamina_lock_next(lamina_store *store, uint64_t *cursor, struct lamina_lock_info *info);

/* Later releases may add types: skip those you do not know. */
enum lamina_event_type {
        LAMINA_EVENT_LOST = 1, /* events were missed: read the store again */
        LAMINA_EVENT_ADDED = 2,
        LAMINA_EVENT_REMOVED = 3,
        LAMINA_EVENT_MOUNTED = 4,
        LAMINA_EVENT_UNMOUNTED = 5,
        LAMINA_EVENT_CHANGED = 6,  /* labels, flags, or name and kind */
        LAMINA_EVENT_TAGGED = 7,   /* `name` is the tag and `id` the image's top layer */
        LAMINA_EVENT_UNTAGGED = 8, /* likewise */
        LAMINA_EVENT_EVICTED = 9,  /* `name` is an image that was removed to keep space free */
};

#define LAMINA_EVENT_ALL_LABELS (UINT64_C(1) << 0) /* without it, some or all may be missing */

struct lamina_event {
        uint64_t struct_size;
        uint64_t sequence; /* rises, though not by one */
        uint64_t usec;
        uint64_t id;
        uint32_t type;
        uint32_t kind;
        char keyspace[LAMINA_KEYSPACE_MAX + 1];
        char name[LAMINA_NAME_MAX + 8];
        uint64_t flags;
        const struct lamina_label *labels; /* the layer's at that time; valid until the watch's next call */
        size_t n_labels;
};

/*
 * From now until the segment is rebuilt, all clients put a layer's labels on its events, as many as fit. Call
 * it before lamina_watch_open().
 */
LAMINA_API int lamina_store_label_events(lamina_store *store);

/* "added", "removed" and so on; NULL for an unknown type. */
LAMINA_API const char *lamina_event_name(uint32_t type);

typedef struct lamina_watch lamina_watch; /* for one thread at a time; close it before its store */

/* Watches the events that follow this call. Those of one layer come in order. */
LAMINA_API int lamina_watch_open(lamina_store *store, lamina_watch **ret);
LAMINA_API void lamina_watch_close(lamina_watch *watch);

/* Returns a descriptor that polls readable from an event until lamina_watch_next() has returned 0. */
LAMINA_API int lamina_watch_fd(const lamina_watch *watch);
LAMINA_API int lamina_watch_next(lamina_watch *watch, struct lamina_event *event);

LAMINA_END_DECLS
