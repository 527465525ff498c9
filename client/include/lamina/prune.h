/* SPDX-License-Identifier: Apache-2.0 */
/* Disk space: what takes it, giving it back, and keeping some free. */
#pragma once

#include <lamina/common.h>

LAMINA_BEGIN_DECLS

#define LAMINA_SPACE_IMAGE (UINT64_C(1) << 0)  /* otherwise a layer that was imported without a tag */
#define LAMINA_SPACE_IN_USE (UINT64_C(1) << 1) /* held, mounted, or below a layer that was not imported */
#define LAMINA_SPACE_KEEP (UINT64_C(1) << 2)   /* it or its top layer is labelled lamina.keep */

/* What is evicted as a whole. Its strings last until the callback returns. */
struct lamina_space_item {
        uint64_t struct_size;
        uint64_t flags;
        uint64_t id;
        uint64_t size;     /* of all its layers */
        uint64_t own_size; /* of what nothing else needs: what removing it frees */
        uint64_t used_usec;
        const char *digest;      /* an image's, or a layer's ChainID */
        const char *const *tags; /* sorted, NULL-terminated */
};

/* Called on the caller's thread. */
typedef void (*lamina_space_item_fn)(void *userdata, const struct lamina_space_item *item);

/* All sizes here are the disk that committed layers take, in whole blocks. Each layer and each shared file
 * counts once. */
struct lamina_space {
        uint64_t struct_size;
        uint64_t size;             /* in all keyspaces */
        uint64_t shared_size;      /* of that, what several items have in common */
        uint64_t reclaimable_size; /* of that, what evicting all that may be evicted would free */
        uint64_t total_bytes;      /* these four are the filesystem's */
        uint64_t free_bytes;
        uint64_t total_inodes; /* 0 where the filesystem has no limit */
        uint64_t free_inodes;
        uint64_t saved_size; /* how much more `size` would be if equal files were not one file */
};

/* Reads only metadata. Reports each item, the least recently used first. `item` may be NULL. */
LAMINA_API int lamina_store_space(lamina_store *store, lamina_space_item_fn item, void *userdata,
                                  struct lamina_space *space);

#define LAMINA_PRUNE_DRY_RUN (UINT64_C(1) << 0)    /* report the same, and evict nothing */
#define LAMINA_PRUNE_KEEP_BYTES (UINT64_C(1) << 1) /* `keep_bytes` applies */
#define LAMINA_PRUNE_UNUSED_FOR (UINT64_C(1) << 2) /* `unused_usec` applies */

struct lamina_prune_options {
        uint64_t struct_size;
        uint64_t flags;
        uint64_t keep_bytes;          /* evict until committed layers take no more than this */
        uint64_t unused_usec;         /* evict all that has not been used for this long */
        lamina_space_item_fn evicted; /* these two may be NULL */
        lamina_progress_fn progress;
        void *userdata;
};

struct lamina_prune_result {
        uint64_t struct_size;
        uint64_t n_evicted;
        uint64_t freed_size;
        uint64_t remaining_size; /* above `keep_bytes` if the rest may not be evicted */
};

/*
 * Removes what dead clients left, and items without a tag; with a limit also tagged ones, the least recently
 * used first. Never takes one that is LAMINA_SPACE_IN_USE or LAMINA_SPACE_KEEP. Needs no free space, and
 * returns when the files are gone. What was evicted before a cancellation stays evicted. `result` may be
 * NULL.
 */
LAMINA_API int lamina_prune(lamina_store *store, const struct lamina_prune_options *options,
                            struct lamina_prune_result *result);

/*
 * A store's durable settings are numbers with names:
 *
 *      min-free-bytes    evict to keep this much of the filesystem free; 0, the default, for no limit
 *      min-free-inodes   likewise
 *      pull-grace-usec   how long a pulled image is kept for the create that follows; by default 60 s
 *      commit-grace-usec how long a committed image is kept for its push; by default an hour
 *      layer-form        how new imported layers are stored, as an enum lamina_form; see <lamina/form.h>
 *
 * An unknown name gives -ENOENT. A change shows to watchers as LAMINA_EVENT_CHANGED with the id 0 and the
 * setting's name.
 */
LAMINA_API int lamina_get_setting(lamina_store *store, const char *name, uint64_t *ret);
LAMINA_API int lamina_set_setting(lamina_store *store, const char *name, uint64_t value);

/* The name of each setting in turn, from 0; NULL after the last. */
LAMINA_API const char *lamina_setting_name(size_t index);

/*
 * Evicts by lamina_prune()'s rules until the settings' free space is there, each item with a
 * LAMINA_EVENT_EVICTED. Images that were pulled or pushed go first, and a commit is spared for its grace.
 * Imports do this themselves; a service calls it for the space that jobs fill. Returns
 * the number of items evicted. While there is room it costs a few system calls.
 *
 * `ret_again_usec`, which may be NULL, gets the time after which to call again even without an event, since
 * writing to a mounted layer makes none; UINT64_MAX if only an event can change anything.
 */
LAMINA_API int lamina_store_make_room(lamina_store *store, uint64_t *ret_again_usec);

LAMINA_END_DECLS
