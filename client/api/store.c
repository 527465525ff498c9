/* SPDX-License-Identifier: Apache-2.0 */
/* The calls of <lamina/store.h> that open and close a store. */
#include "base/sized.h"
#include "common/closed-stdio.h"
#include "content/arrival.h"
#include "mount/mountpoint.h"
#include "remote/remote.h"
#include "store/open.h"

static bool service_may_help(int code)
{
        return code == -EXDEV || code == -EBUSY || code == -EACCES || code == -EPERM || code == -EROFS;
}

int lamina_store_open(const char *root, const struct lamina_store_options *given, lamina_store **ret)
{
        _cleanup_(store_freep) lamina_store *store = NULL;
        struct lamina_store_options options;
        NO_CANCEL();
        GUARD_STDIO();
        int r;

        if (!ret)
                return error_set(-EINVAL, "the place for the store is NULL");
        root = store_named_root(root);

        r = options_read(&options, sizeof(options), given,
                         LAMINA_STORE_EXISTING | LAMINA_STORE_DIRECT | LAMINA_STORE_BUS |
                                 LAMINA_STORE_DEDICATED | LAMINA_STORE_RESCUE);
        if (r >= 0)
                r = store_new(&store);
        if (r >= 0)
                r = store_configure(store, root, &options);
        if (r < 0)
                return r;

        if (!(options.flags & LAMINA_STORE_BUS))
                r = store_open_directly(store, options.flags);
        if ((options.flags & LAMINA_STORE_BUS) ||
            (service_may_help(r) && !(options.flags & LAMINA_STORE_DIRECT)))
                r = remote_open(store, &options, root != NULL, r);
        if (r == -EROFS && (options.flags & LAMINA_STORE_RESCUE))
                r = store_open_for_rescue(store);
        if (r < 0)
                return r;

        *ret = TAKE_PTR(store);
        return 0;
}

int lamina_store_find_lost_segment(const char *root)
{
        _cleanup_(store_freep) lamina_store *store = NULL;
        NO_CANCEL();
        GUARD_STDIO();

        return store_new(&store) ?: store_configure(store, store_named_root(root), &(struct lamina_store_options){ 0 })
                       ?: store_find_lost_segment(store);
}

int lamina_store_drain(lamina_store *store)
{
        NO_CANCEL();
        int r = store_check(store);

        if (r < 0)
                return r;

        kept_mount_drop(store);
        return store->remote ? remote_drain(store) : delete_thread_drain(store);
}

static void close_remotely(lamina_store *store)
{
        while (!LIST_EMPTY(&store->mountpoints)) {
                lamina_mountpoint *mountpoint = LIST_FIRST(&store->mountpoints);

                if (!store->forked)
                        (void) remote_unmount(mountpoint, mountpoint->lasting ? LAMINA_UNMOUNT_KEEP
                                                                              : LAMINA_UNMOUNT_LAZY);
                mountpoint_free(mountpoint);
        }
        while (!LIST_EMPTY(&store->handles))
                (void) remote_release(LIST_FIRST(&store->handles));

        remote_close(store);
}

void lamina_store_close(lamina_store *store)
{
        NO_CANCEL();
        KEEP_ERROR();

        if (!store)
                return;

        arrivals_close(store);
        if (store->remote)
                close_remotely(store);
        else
                store_close_directly(store);
        store_freep(&store);
}
