/* SPDX-License-Identifier: Apache-2.0 */
#include "core/store.h"

#include <fcntl.h>

#include "common/closed-stdio.h"

static pthread_mutex_t stores_mutex = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, lamina_store) stores;

static void before_fork(void)
{
        lamina_store *store;

        pthread_mutex_lock(&stores_mutex);
        LIST_FOREACH(store, &stores, siblings)
        pthread_mutex_lock(&store->mutex);
}

static void after_fork(void)
{
        lamina_store *store;

        LIST_FOREACH(store, &stores, siblings)
        pthread_mutex_unlock(&store->mutex);
        pthread_mutex_unlock(&stores_mutex);
}

/* A child that kept the lock file would keep its parent's lease, and so hide its parent's death. */
static void in_child(void)
{
        lamina_store *store;

        LIST_FOREACH(store, &stores, siblings)
        {
                closep(&store->lock_fd);
                closep(&store->kept_mount.fd);
                store->forked = true;
        }
        after_fork();
}

__attribute__((constructor)) static void guard_fork(void)
{
        (void) pthread_atfork(before_fork, after_fork, in_child);
}

int store_new(lamina_store **ret)
{
        lamina_store *store = calloc(1, sizeof(*store));

        if (!store)
                return error_oom();

        store->root_fd = store->layers_fd = store->lock_fd = store->table.fd = -EBADF;
        store->last_use_fd = store->reap_fd = store->private_clone.fd = store->kept_mount.fd = -EBADF;
        pthread_mutex_init(&store->mutex, NULL);
        delete_thread_init(&store->deleter);

        pthread_mutex_lock(&stores_mutex);
        LIST_INSERT_HEAD(&stores, store, siblings);
        pthread_mutex_unlock(&stores_mutex);

        *ret = store;
        return 0;
}

void store_freep(lamina_store **pointer)
{
        lamina_store *store = *pointer;

        if (!store)
                return;

        /* The lease goes first: while it stands, a newcomer may need our descriptor of a deleted segment. */
        pthread_mutex_lock(&stores_mutex);
        closep(&store->lock_fd);
        LIST_REMOVE(store, siblings);
        pthread_mutex_unlock(&stores_mutex);

        segment_freep(&store->segment);
        closep(&store->root_fd);
        closep(&store->layers_fd);
        closep(&store->table.fd);
        closep(&store->last_use_fd);
        closep(&store->reap_fd);
        closep(&store->private_clone.fd);
        closep(&store->kept_mount.fd);
        free(store->root);
        free(store->segment_path);
        free(store);
        *pointer = NULL;
}

int store_open_lock(lamina_store *store)
{
        int r;

        pthread_mutex_lock(&stores_mutex);
        store->lock_fd = stdio_move_above(
                openat(store->root_fd, STORE_LOCK, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600));
        r = store->lock_fd < 0 ? -errno : 0;
        pthread_mutex_unlock(&stores_mutex);
        return r;
}

void store_close_lock(lamina_store *store)
{
        pthread_mutex_lock(&stores_mutex);
        closep(&store->lock_fd);
        pthread_mutex_unlock(&stores_mutex);
}

int store_require_direct(const lamina_store *store, const char *what)
{
        int r = store_check(store);

        if (r >= 0 && store->remote)
                return error_set(-EOPNOTSUPP, "cannot %s through the service: it needs direct access to %s",
                                 what, store->root);
        return r;
}

const char *lamina_store_root(const lamina_store *store)
{
        return store ? store->root : NULL;
}

const char *lamina_store_id(const lamina_store *store)
{
        return store ? store->id : NULL;
}
