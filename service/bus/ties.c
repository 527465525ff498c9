/* SPDX-License-Identifier: Apache-2.0 */
#include "bus/ties.h"

#include <fcntl.h>
#include <search.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include "bus/handover.h"
#include "log.h"

static int compare(const void *a, const void *b)
{
        uint64_t x = ((const struct tie *) a)->id, y = ((const struct tie *) b)->id;

        return (x > y) - (x < y);
}

void ties_init(struct ties *ties, const struct server *server)
{
        *ties = (struct ties){ .server = server, .mutex = PTHREAD_MUTEX_INITIALIZER };
}

int tie_put(struct tie *tie)
{
        int r;

        if (!tie || atomic_fetch_sub(&tie->n_users, 1) > 1)
                return 0;

        r = lamina_release(tie->layer);
        free(tie);
        return r;
}

/* A caller may have attached its detached mount in our namespace, where it would outlive them. */
static void detach_if_attached(int fd)
{
        char link[32], path[LAMINA_PATH_SIZE] = "";
        struct statx ours, there;

        (void) snprintf(link, sizeof(link), "/proc/self/fd/%d", fd);
        if (readlink(link, path, sizeof(path) - 1) > 0 &&
            statx(fd, "", AT_EMPTY_PATH, STATX_MNT_ID, &ours) == 0 &&
            statx(AT_FDCWD, path, AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT | AT_STATX_DONT_SYNC, STATX_MNT_ID,
                  &there) == 0 &&
            (ours.stx_mask & STATX_MNT_ID) && ours.stx_mnt_id == there.stx_mnt_id)
                (void) umount2(link, MNT_DETACH);
}

static void end_mount(struct ties *ties, uint64_t id, lamina_mountpoint *mountpoint)
{
        int r;

        if (mountpoint && !lamina_mountpoint_path(mountpoint))
                detach_if_attached(lamina_mountpoint_fd(mountpoint));

        r = mountpoint ? lamina_unmount(mountpoint, LAMINA_UNMOUNT_LAZY)
                       : lamina_unmount_id(ties->server->store, id, LAMINA_UNMOUNT_LAZY);

        if (r < 0 && r != -ENOENT)
                log_warning("%s", lamina_last_error());
        else if (!mountpoint)
                handover_forget(ties->server, id);
}

static int insert(struct ties *ties, uint64_t id, lamina_layer *layer, lamina_mountpoint *mountpoint)
{
        _cleanup_free_ struct tie *tie = malloc(sizeof(*tie));
        struct tie **node;

        if (!tie)
                return -ENOMEM;
        *tie = (struct tie){ .id = id, .layer = layer, .mountpoint = mountpoint, .n_users = 1 };

        LOCKED(&ties->mutex);
        if (ties->closed)
                return -ECONNRESET;

        node = tsearch(tie, &ties->tree, compare);
        if (!node)
                return -ENOMEM;
        if (*node != tie)
                tie->next = *node;
        *node = TAKE_PTR(tie);
        return 0;
}

int ties_add_layer(struct ties *ties, lamina_layer *layer)
{
        int r = insert(ties, lamina_layer_id(layer), layer, NULL);

        if (r < 0)
                (void) lamina_release(layer);
        return r;
}

int ties_add_mount(struct ties *ties, uint64_t id, lamina_mountpoint *mountpoint)
{
        int r = insert(ties, id, NULL, mountpoint);

        if (r < 0)
                end_mount(ties, id, mountpoint);
        return r;
}

/* The next two need the mutex. */
static struct tie **find(struct ties *ties, uint64_t id, bool is_layer)
{
        struct tie **node = tfind(&(struct tie){ .id = id }, &ties->tree, compare);

        return node && !!(*node)->layer == is_layer ? node : NULL;
}

static struct tie *unlink_first(void **tree, struct tie **node)
{
        struct tie *tie = *node;

        if (tie->next)
                *node = TAKE_PTR(tie->next);
        else
                tdelete(tie, tree, compare);
        return tie;
}

struct tie *ties_borrow_layer(struct ties *ties, uint64_t id)
{
        LOCKED(&ties->mutex);
        struct tie **node = find(ties, id, true);

        if (!node)
                return NULL;

        atomic_fetch_add(&(*node)->n_users, 1);
        return *node;
}

static struct tie *take(struct ties *ties, uint64_t id, bool is_layer)
{
        LOCKED(&ties->mutex);
        struct tie **node = find(ties, id, is_layer);

        return node ? unlink_first(&ties->tree, node) : NULL;
}

struct tie *ties_take_layer(struct ties *ties, uint64_t id)
{
        return take(ties, id, true);
}

bool ties_take_mount(struct ties *ties, uint64_t id, lamina_mountpoint **ret)
{
        _cleanup_free_ struct tie *tie = take(ties, id, false);

        if (tie)
                *ret = tie->mountpoint;
        return tie;
}

/* A tree's root is a node, and a node starts with the pointer to its item. */
void ties_close(struct ties *ties)
{
        void *tree;

        pthread_mutex_lock(&ties->mutex);
        ties->closed = true;
        tree = TAKE_PTR(ties->tree);
        pthread_mutex_unlock(&ties->mutex);

        while (tree) {
                struct tie *tie = unlink_first(&tree, tree);

                if (!tie->layer)
                        end_mount(ties, tie->id, tie->mountpoint);
                if (tie_put(tie) < 0)
                        log_warning("%s", lamina_last_error());
        }
}

static void collect_mount(const void *node, VISIT visit, void *userdata)
{
        struct tie *tie = *(struct tie *const *) node, **list = userdata;

        if ((visit == postorder || visit == leaf) && !tie->layer) {
                tie->next = *list;
                *list = tie;
        }
}

void ties_leave_mounts(struct ties *ties, void (*report)(void *userdata, uint64_t id), void *userdata)
{
        struct tie *mounts = NULL;

        LOCKED(&ties->mutex);
        twalk_r(ties->tree, collect_mount, &mounts);
        while (mounts) {
                _cleanup_free_ struct tie *tie = mounts;

                mounts = tie->next;
                tdelete(tie, &ties->tree, compare);
                report(userdata, tie->id);
                if (lamina_unmount(tie->mountpoint, LAMINA_UNMOUNT_KEEP) < 0)
                        log_warning("%s", lamina_last_error());
        }
}
