/* SPDX-License-Identifier: Apache-2.0 */
/* Opening and closing a store. */
#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "base/sized.h"
#include "base/text.h"
#include "bus/remote.h"
#include "overlay/mountpoint.h"
#include "shm/client.h"
#include "shm/ring.h"
#include "shm/wait.h"
#include "store/attach.h"
#include "store/handle.h"
#include "store/initialise.h"
#include "store/owners.h"
#include "store/reap.h"

#define DEFAULT_TIMEOUT_USEC (30 * USEC_PER_SEC)

/* A path may lead to a deleted directory for good, through a bind mount. */
#define OPEN_ATTEMPTS 16

static const char *environment(const char *name)
{
        const char *value = secure_getenv(name);

        return value && *value ? value : NULL;
}

static int choose_root(const char *given, char **ret)
{
        const char *data = environment("XDG_DATA_HOME"), *home = environment("HOME");
        int n;

        if (given && !*given)
                return error_set(-EINVAL, "the store's path is empty");

        if (given || !host_is_rootless())
                n = asprintf(ret, "%s", given ?: "/var/lib/lamina");
        else if (data && data[0] == '/')
                n = asprintf(ret, "%s/lamina", data);
        else if (home)
                n = asprintf(ret, "%s/.local/share/lamina", home);
        else
                return error_set(-ENOENT, "no place for a store: set $LAMINA_ROOT, $XDG_DATA_HOME or $HOME");

        if (n < 0)
                *ret = NULL;
        return n < 0 ? error_oom() : 0;
}

static int configure(lamina_store *store, const char *root, const struct lamina_store_options *options)
{
        const char *keyspace = options->keyspace ?: "";

        if ((options->flags & LAMINA_STORE_DIRECT) && (options->flags & LAMINA_STORE_BUS))
                return error_set(-EINVAL, "LAMINA_STORE_DIRECT and LAMINA_STORE_BUS exclude each other");
        if (strlen(keyspace) > LAMINA_KEYSPACE_MAX || !text_is_plain(keyspace))
                return error_set(-EINVAL, "keyspace \"%.128s\" is not at most %d bytes of printable UTF-8",
                                 keyspace, LAMINA_KEYSPACE_MAX);

        text_copy(store->keyspace, sizeof(store->keyspace), keyspace);
        store->timeout_usec = options->timeout_usec ?: DEFAULT_TIMEOUT_USEC;

        /* So that "for ever" can be added to a time. */
        if (store->timeout_usec > UINT64_MAX / 2)
                store->timeout_usec = UINT64_MAX / 2;
        return choose_root(root, &store->root);
}

static int attach(lamina_store *store, bool may_create)
{
        int r;

        r = store_attach(store, may_create);
        if (r < 0)
                return r;

        r = owners_check_maps(store);
        if (r < 0)
                client_detach(store->segment, true);
        return r;
}

static int try_open(lamina_store *store, bool may_create)
{
        int r;

        r = store_open_root(store, may_create);
        if (r >= 0)
                r = owners_check_user(store) ?: attach(store, may_create);
        if (r >= 0) {
                reap_some(store);
                return 0;
        }

        segment_freep(&store->segment);
        free(TAKE_PTR(store->segment_path));
        store_close_lock(store);
        closep(&store->table.fd);
        closep(&store->layers_fd);
        closep(&store->root_fd);
        return error_prefix(r, "cannot open the store %s", store->root);
}

static int open_directly(lamina_store *store, bool may_create)
{
        for (unsigned attempt = 1;; attempt++) {
                int r = try_open(store, may_create);

                if (r != -EIDRM || attempt == OPEN_ATTEMPTS)
                        return r;
        }
}

static bool service_may_help(int code)
{
        return code == -EXDEV || code == -EBUSY || code == -EACCES || code == -EPERM || code == -EROFS;
}

int lamina_store_open(const char *root, const struct lamina_store_options *given, lamina_store **ret)
{
        _cleanup_(store_freep) lamina_store *store = NULL;
        struct lamina_store_options options;
        NO_CANCEL();
        int r;

        if (!ret)
                return error_set(-EINVAL, "the place for the store is NULL");
        root = root ?: environment("LAMINA_ROOT");

        r = options_read(&options, sizeof(options), given,
                         LAMINA_STORE_EXISTING | LAMINA_STORE_DIRECT | LAMINA_STORE_BUS);
        if (r >= 0)
                r = store_new(&store);
        if (r >= 0)
                r = configure(store, root, &options);
        if (r < 0)
                return r;

        if (!(options.flags & LAMINA_STORE_BUS))
                r = open_directly(store, !(options.flags & LAMINA_STORE_EXISTING));
        if ((options.flags & LAMINA_STORE_BUS) ||
            (service_may_help(r) && !(options.flags & LAMINA_STORE_DIRECT)))
                r = remote_open(store, &options, root != NULL, r);
        if (r < 0)
                return r;

        *ret = TAKE_PTR(store);
        return 0;
}

int lamina_store_drain(lamina_store *store)
{
        NO_CANCEL();
        int r = store_check(store);

        if (r < 0)
                return r;
        return store->remote ? remote_drain(store) : deleter_drain(store);
}

void lamina_store_close(lamina_store *store)
{
        NO_CANCEL();
        KEEP_ERROR();

        if (!store)
                return;

        while (!LIST_EMPTY(&store->mountpoints))
                mountpoint_abandon(LIST_FIRST(&store->mountpoints));
        while (!LIST_EMPTY(&store->handles))
                (void) lamina_release(LIST_FIRST(&store->handles));

        if (store->remote)
                remote_close(store);
        else if (!store->forked) {
                (void) deleter_drain(store);
                client_detach(store->segment, true);
        }

        store_freep(&store);
}

int lamina_store_open_segment(lamina_store *store)
{
        char path[32];
        NO_CANCEL();
        int r;

        r = store_require_direct(store, "pass on the segment");
        if (r < 0)
                return r;

        /* Its receiver cannot ask for the bell. */
        ring_enable_bell(store->segment);

        (void) snprintf(path, sizeof(path), "/proc/self/fd/%d", segment_fd(store->segment));
        r = open(path, O_RDONLY | O_CLOEXEC);
        return r < 0 ? error_errno(-errno, "cannot open the segment %s", store->segment_path) : r;
}
