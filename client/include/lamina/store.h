/* SPDX-License-Identifier: Apache-2.0 */
/* Opening and closing a store. */
#pragma once

#include <lamina/common.h>

LAMINA_BEGIN_DECLS

#define LAMINA_STORE_EXISTING (UINT64_C(1) << 0) /* -ENOENT instead of making a new store */
#define LAMINA_STORE_DIRECT (UINT64_C(1) << 1)   /* fail rather than go through the service */
#define LAMINA_STORE_BUS (UINT64_C(1) << 2)      /* go through the service even where a direct way exists */

/* -ENOTEMPTY instead of making a new store in a directory that has other files. */
#define LAMINA_STORE_DEDICATED (UINT64_C(1) << 3)

/*
 * Where the filesystem is read-only and no service stands in, read the disk as it is now, instead of giving
 * -EROFS. Calls that would change the store then give that, and changes by others do not show.
 */
#define LAMINA_STORE_RESCUE (UINT64_C(1) << 4)

struct lamina_store_options {
        uint64_t struct_size;
        uint64_t flags;
        uint64_t timeout_usec; /* how long to wait for another client that makes no progress; 0 is 30 s */
        const char *keyspace;  /* where this client's layer names live; NULL is the native keyspace */
        const char *bus;       /* "system", "user" or an address; NULL is $LAMINA_BUS, else the usual bus */
};

/*
 * Opens the store at `root`, and makes it on first use. NULL is $LAMINA_ROOT, else /var/lib/lamina for root
 * and $XDG_DATA_HOME/lamina for others. A store does not cross fork(): in the child, calls on it give
 * -ECHILD and closing it only frees memory.
 */
LAMINA_API int lamina_store_open(const char *root, const struct lamina_store_options *options,
                                 lamina_store **ret);

/* Finishes this client's deferred deletions. */
LAMINA_API int lamina_store_drain(lamina_store *store);

/* Ends and frees the store's remaining handles and mountpoints, drains, and detaches. Accepts NULL. */
LAMINA_API void lamina_store_close(lamina_store *store);

/* The store's absolute path and its 32-digit id. Both live as long as the store. */
LAMINA_API const char *lamina_store_root(const lamina_store *store);
LAMINA_API const char *lamina_store_id(const lamina_store *store);

/* Cleans up after dead clients now. Other calls do this too, but only now and then. */
LAMINA_API int lamina_store_reap(lamina_store *store);

/*
 * Returns a descriptor, owned by the store, that polls readable when some client has left; then call
 * lamina_store_reap(), which clears it. The kernel reports an exit just before it drops the client's
 * locks, so reap once more a moment later.
 */
LAMINA_API int lamina_store_reap_fd(lamina_store *store);

/* Returns a new read-only descriptor of the segment, for a service to pass on. The caller closes it. */
LAMINA_API int lamina_store_open_segment(lamina_store *store);

/*
 * For a program that is about to enter a user namespace, from which it cannot look into other clients. If the
 * segment of the store at `root` has been deleted while in use, returns a descriptor of it, to be kept open
 * until the store is. Gives -ENOENT otherwise. `root` may be NULL, as for opening.
 */
LAMINA_API int lamina_store_find_lost_segment(const char *root);

/*
 * Deletes the store at `root`: its mounts, layers, segment and, unless it is a mount point, its directory.
 * Gives -EBUSY while a client is attached, and -ENOENT for a directory that is not a store.
 */
LAMINA_API int lamina_store_destroy(const char *root);

LAMINA_END_DECLS
