/* SPDX-License-Identifier: Apache-2.0 */
#include "bus/peer-resources.h"

#include <fcntl.h>
#include <search.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include "bus/handover.h"
#include "log.h"

static int compare(const void *a, const void *b)
{
        uint64_t x = ((const struct peer_resource *) a)->id, y = ((const struct peer_resource *) b)->id;

        return (x > y) - (x < y);
}

void peer_resources_init(struct peer_resources *resources, const struct server *server)
{
        *resources = (struct peer_resources){ .server = server, .mutex = PTHREAD_MUTEX_INITIALIZER };
}

static void resource_freep(struct peer_resource **resource)
{
        if (*resource)
                closep(&(*resource)->copy_fd);
        free(*resource);
}

int peer_resource_put(struct peer_resource *resource)
{
        int r;

        if (!resource || atomic_fetch_sub(&resource->n_users, 1) > 1)
                return 0;

        r = lamina_release(resource->layer);
        resource_freep(&resource);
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

static void end_mount(struct peer_resources *resources, uint64_t id, lamina_mountpoint *mountpoint,
                      int copy_fd)
{
        int r;

        if (mountpoint && !lamina_mountpoint_path(mountpoint))
                detach_if_attached(copy_fd >= 0 ? copy_fd : lamina_mountpoint_fd(mountpoint));
        closep(&copy_fd);

        r = mountpoint ? lamina_unmount(mountpoint, LAMINA_UNMOUNT_LAZY)
                       : lamina_unmount_id(resources->server->store, id, LAMINA_UNMOUNT_LAZY);

        if (r < 0 && r != -ENOENT)
                log_warning("%s", lamina_last_error());
        else if (!mountpoint)
                handover_forget(resources->server, id);
}

static int insert(struct peer_resources *resources, uint64_t id, lamina_layer *layer,
                  lamina_mountpoint *mountpoint, int copy_fd)
{
        _cleanup_free_ struct peer_resource *resource = malloc(sizeof(*resource));
        struct peer_resource **node;

        if (!resource)
                return -ENOMEM;
        *resource = (struct peer_resource){
                .id = id, .layer = layer, .mountpoint = mountpoint, .copy_fd = copy_fd, .n_users = 1
        };

        LOCKED(&resources->mutex);
        if (resources->closed)
                return -ECONNRESET;

        node = tsearch(resource, &resources->tree, compare);
        if (!node)
                return -ENOMEM;
        if (*node != resource)
                resource->next = *node;
        *node = TAKE_PTR(resource);
        return 0;
}

int peer_resources_add_layer(struct peer_resources *resources, lamina_layer *layer)
{
        int r = insert(resources, lamina_layer_id(layer), layer, NULL, -EBADF);

        if (r < 0)
                (void) lamina_release(layer);
        return r;
}

int peer_resources_add_mount(struct peer_resources *resources, uint64_t id, lamina_mountpoint *mountpoint,
                             int copy_fd)
{
        int r = insert(resources, id, NULL, mountpoint, copy_fd);

        if (r < 0)
                end_mount(resources, id, mountpoint, copy_fd);
        return r;
}

/* The next two need the mutex. */
static struct peer_resource **find(struct peer_resources *resources, uint64_t id, bool is_layer)
{
        struct peer_resource **node = tfind(&(struct peer_resource){ .id = id }, &resources->tree, compare);

        return node && !!(*node)->layer == is_layer ? node : NULL;
}

static struct peer_resource *unlink_first(void **tree, struct peer_resource **node)
{
        struct peer_resource *resource = *node;

        if (resource->next)
                *node = TAKE_PTR(resource->next);
        else
                tdelete(resource, tree, compare);
        return resource;
}

struct peer_resource *peer_resources_borrow_layer(struct peer_resources *resources, uint64_t id)
{
        LOCKED(&resources->mutex);
        struct peer_resource **node = find(resources, id, true);

        if (!node)
                return NULL;

        atomic_fetch_add(&(*node)->n_users, 1);
        return *node;
}

static struct peer_resource *take(struct peer_resources *resources, uint64_t id, bool is_layer)
{
        LOCKED(&resources->mutex);
        struct peer_resource **node = find(resources, id, is_layer);

        return node ? unlink_first(&resources->tree, node) : NULL;
}

struct peer_resource *peer_resources_take_layer(struct peer_resources *resources, uint64_t id)
{
        return take(resources, id, true);
}

bool peer_resources_take_mount(struct peer_resources *resources, uint64_t id, lamina_mountpoint **ret)
{
        _cleanup_(resource_freep) struct peer_resource *resource = take(resources, id, false);

        if (resource)
                *ret = resource->mountpoint;
        return resource;
}

/* A tree's root is a node, and a node starts with the pointer to its item. */
void peer_resources_close(struct peer_resources *resources)
{
        void *tree;

        pthread_mutex_lock(&resources->mutex);
        resources->closed = true;
        tree = TAKE_PTR(resources->tree);
        pthread_mutex_unlock(&resources->mutex);

        while (tree) {
                struct peer_resource *resource = unlink_first(&tree, tree);

                if (!resource->layer)
                        end_mount(resources, resource->id, resource->mountpoint, TAKE_FD(resource->copy_fd));
                if (peer_resource_put(resource) < 0)
                        log_warning("%s", lamina_last_error());
        }
}

static void collect_mount(const void *node, VISIT visit, void *userdata)
{
        struct peer_resource *resource = *(struct peer_resource *const *) node, **list = userdata;

        if ((visit == postorder || visit == leaf) && !resource->layer) {
                resource->next = *list;
                *list = resource;
        }
}

void peer_resources_leave_mounts(struct peer_resources *resources,
                                 void (*report)(void *userdata, uint64_t id), void *userdata)
{
        struct peer_resource *mounts = NULL;

        LOCKED(&resources->mutex);
        twalk_r(resources->tree, collect_mount, &mounts);
        while (mounts) {
                _cleanup_(resource_freep) struct peer_resource *resource = mounts;

                mounts = resource->next;
                tdelete(resource, &resources->tree, compare);
                report(userdata, resource->id);
                if (lamina_unmount(resource->mountpoint, LAMINA_UNMOUNT_KEEP) < 0)
                        log_warning("%s", lamina_last_error());
        }
}
