/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Stand-ins for the calls in mount.h. The service mounts only inside the store, so a mount for any other
 * place comes as a descriptor. For one that this client has attached, `mountpoint->remote` is its path.
 */
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "core/entry.h"
#include "kernel/host.h"
#include "mount/mountpoint.h"
#include "remote/attach-mount.h"
#include "remote/layer.h"

static void option_id_map(struct request *request, const char *name, const struct lamina_id_range *map,
                          size_t n)
{
        if (n == 0)
                return;

        option_open(request, name, "a(uuu)");
        request_open(request, DBUS_TYPE_ARRAY, "(uuu)");
        for (size_t i = 0; i < n; i++) {
                request_open(request, DBUS_TYPE_STRUCT, NULL);
                request_basic(request, DBUS_TYPE_UINT32, &map[i].inside);
                request_basic(request, DBUS_TYPE_UINT32, &map[i].outside);
                request_basic(request, DBUS_TYPE_UINT32, &map[i].count);
                request_close(request);
        }
        request_close(request);
        option_close(request);
}

static int close_mount(lamina_store *store, uint64_t id, uint64_t flags)
{
        _cleanup_(request_done) struct request request;

        request_begin(&request, store->remote, "CloseMount");
        request_basic(&request, DBUS_TYPE_UINT64, &id);
        request_options(&request);
        option_switch(&request, "lazy", flags & LAMINA_UNMOUNT_LAZY);
        option_switch(&request, "keep", flags & LAMINA_UNMOUNT_KEEP);
        return request_send(&request, "", NULL);
}

/* With a `mount_id` of 0, the service chooses. */
static int end_lasting(lamina_store *store, uint64_t layer_id, uint64_t mount_id, uint64_t flags)
{
        _cleanup_(request_done) struct request request;

        request_begin_by_id(&request, store, "UnmountLayer");
        request_options(&request);
        option_number(&request, "id", layer_id);
        option_number(&request, "mount", mount_id);
        option_switch(&request, "lasting", true);
        option_switch(&request, "lazy", flags & LAMINA_UNMOUNT_LAZY);
        return request_send(&request, "", NULL);
}

static void undo_mount(lamina_mountpoint **mountpoint)
{
        KEEP_ERROR();

        if (!*mountpoint)
                return;
        (void) remote_unmount(*mountpoint, LAMINA_UNMOUNT_LAZY);
        mountpoint_free(*mountpoint);
}

/* 0 if it is the service's, or unknown. */
static uint64_t foreign_namespace(const lamina_store *store)
{
        uint64_t ours;

        return host_namespace("mnt", &ours) >= 0 && ours != store->remote->mount_namespace ? ours : 0;
}

static int send_mount(lamina_layer *layer, const struct lamina_mount_options *options, uint64_t how,
                      uint64_t for_namespace, struct reply *reply)
{
        const bool detached = how & LAMINA_MOUNT_DETACHED;
        _cleanup_(request_done) struct request request;

        request_begin_by_id(&request, layer->store, detached ? "OpenMount" : "MountLayerWithId");
        request_options(&request);
        option_number(&request, "id", layer->id);
        option_open(&request, "tied", "b");
        request_basic(&request, DBUS_TYPE_BOOLEAN, &(dbus_bool_t){ !(how & LAMINA_MOUNT_PERSIST) });
        option_close(&request);
        option_switch(&request, "read-only", options->flags & LAMINA_MOUNT_READ_ONLY);
        option_switch(&request, "nosuid", options->flags & LAMINA_MOUNT_NOSUID);
        option_switch(&request, "nodev", options->flags & LAMINA_MOUNT_NODEV);
        option_switch(&request, "noexec", options->flags & LAMINA_MOUNT_NOEXEC);
        option_switch(&request, "join", options->flags & LAMINA_MOUNT_JOIN);
        option_switch(&request, "as-is", options->flags & LAMINA_MOUNT_AS_IS);
        option_text(&request, "selinux-label", options->selinux_label);
        option_number(&request, "for-namespace", for_namespace);
        option_id_map(&request, "uid-map", options->uid_map, options->n_uid_map);
        option_id_map(&request, "gid-map", options->gid_map, options->n_gid_map);
        return request_send(&request, detached ? "ht" : "st", reply);
}

/* Of LAMINA_MOUNT_PERSIST and LAMINA_MOUNT_DETACHED, those in `how` count, and not those in `options`. */
static int ask_mount(lamina_layer *layer, const struct lamina_mount_options *options, uint64_t how,
                     lamina_mountpoint **ret)
{
        const bool detached = how & LAMINA_MOUNT_DETACHED, lasting = how & LAMINA_MOUNT_PERSIST;
        const uint64_t for_namespace = options->for_namespace ?: foreign_namespace(layer->store);
        _cleanup_(reply_done) struct reply reply = { 0 };
        _cleanup_close_ int fd = -EBADF;
        const char *path = NULL;
        uint64_t id;
        int r;

        /* The service of release 1.0 refuses the option. */
        r = send_mount(layer, options, how, for_namespace, &reply);
        if (r == -EINVAL && for_namespace != 0)
                r = send_mount(layer, options, how, 0, &reply);
        if (r < 0)
                return r;

        reply_read(&reply.next, detached ? (void *) &fd : &path);
        reply_read(&reply.next, &id);
        r = detached && fd < 0 ? error_errno(-EMFILE, "cannot receive the mount")
                               : mountpoint_new(layer->store, id, path, ret);
        if (r < 0) {
                KEEP_ERROR();
                (void) (lasting ? end_lasting(layer->store, layer->id, id, 0)
                                : close_mount(layer->store, id, 0));
                return r;
        }

        (*ret)->fd = TAKE_FD(fd);
        (*ret)->lasting = lasting;
        return 0;
}

static void set_place(lamina_mountpoint *mountpoint, char **path)
{
        closep(&mountpoint->fd);
        free(mountpoint->path);
        mountpoint->remote = mountpoint->path = TAKE_PTR(*path);
}

/*
 * A lasting mount at a target is a copy of one inside the store. That one is the record of it, and lets
 * others share the layer when this client has gone.
 */
static int mount_at_target(lamina_layer *layer, const struct lamina_mount_options *options,
                           lamina_mountpoint **ret)
{
        _cleanup_(undo_mount) lamina_mountpoint *anchor = NULL, *detached = NULL;
        _cleanup_free_ char *path = NULL;
        int r;

        r = attach_mount_resolve(options->target, &path);
        if (r >= 0 && (options->flags & LAMINA_MOUNT_PERSIST))
                r = ask_mount(layer, options, LAMINA_MOUNT_PERSIST, &anchor);
        if (r >= 0)
                r = ask_mount(layer, options, LAMINA_MOUNT_DETACHED, &detached);
        if (r >= 0)
                r = attach_mount(detached->fd, path);
        if (r < 0)
                return r;

        *ret = anchor ? TAKE_PTR(anchor) : TAKE_PTR(detached);
        set_place(*ret, &path);
        return 0;
}

static bool shares_namespace(const lamina_store *store)
{
        uint64_t ours;

        return host_namespace("mnt", &ours) >= 0 && ours == store->remote->mount_namespace;
}

static int mount_in_store(lamina_layer *layer, const struct lamina_mount_options *options,
                          lamina_mountpoint **ret)
{
        _cleanup_(undo_mount) lamina_mountpoint *mountpoint = NULL;
        bool lasting = options->flags & LAMINA_MOUNT_PERSIST, shared = shares_namespace(layer->store);
        bool by_path = lasting || (shared && faccessat(AT_FDCWD, layer->store->root, X_OK, AT_EACCESS) == 0);
        int r;

        r = ask_mount(layer, options, by_path ? options->flags : LAMINA_MOUNT_DETACHED, &mountpoint);
        if (r < 0)
                return r;

        if (lasting && !shared && !attach_mount_shows_layer(mountpoint->path, layer->id))
                return error_set(-EXDEV,
                                 "cannot mount inside the store: the service is in another mount namespace "
                                 "(give a target)");
        if (!by_path && asprintf(&mountpoint->path, "/proc/self/fd/%d", mountpoint->fd) < 0) {
                mountpoint->path = NULL;
                return error_oom();
        }

        *ret = TAKE_PTR(mountpoint);
        return 0;
}

int remote_mount(lamina_layer *layer, const struct lamina_mount_options *options, lamina_mountpoint **ret)
{
        lamina_mountpoint *mountpoint;
        int r;

        if (options->flags & LAMINA_MOUNT_DETACHED)
                r = ask_mount(layer, options, options->flags, &mountpoint);
        else if (options->target)
                r = mount_at_target(layer, options, &mountpoint);
        else
                r = mount_in_store(layer, options, &mountpoint);
        if (r < 0)
                return r;

        if (ret)
                *ret = mountpoint;
        else
                mountpoint_free(mountpoint);
        return 0;
}

/* 0 if the mount has ended. */
static uint64_t mounted_layer(const lamina_store *store, uint64_t mount_id)
{
        struct entry mount;

        return entry_peek(store, mount_id, &mount) >= 0 && entry_type(&mount) == RECORD_MOUNT
                       ? mount.record.parent
                       : 0;
}

int remote_unmount_id(lamina_store *store, uint64_t mount_id, uint64_t flags)
{
        uint64_t layer_id = mounted_layer(store, mount_id);

        if (layer_id == 0)
                return error_set(-ENOENT, "no lasting mount has the id %" PRIu64, mount_id);
        return end_lasting(store, layer_id, mount_id, flags);
}

int remote_unmount(lamina_mountpoint *mountpoint, uint64_t flags)
{
        lamina_store *store = mountpoint->store;
        int r;

        if (flags & LAMINA_UNMOUNT_KEEP)
                return mountpoint->lasting ? 0 : close_mount(store, mountpoint->id, flags);

        /* The service's descriptor keeps a tied mount busy, so that one can only be detached. */
        if (mountpoint->remote) {
                r = attach_mount_undo(mountpoint->path,
                                      (flags & LAMINA_UNMOUNT_LAZY) || !mountpoint->lasting);
                if (r < 0 && r != -EINVAL && r != -ENOENT)
                        return r;
                mountpoint->remote = NULL;
        }

        /* A service that stopped has left our mounts as lasting ones, and its successor may not know whose.
         */
        r = mountpoint->lasting ? -ENOENT : close_mount(store, mountpoint->id, flags);
        return r == -ENOENT ? remote_unmount_id(store, mountpoint->id, flags) : r;
}

int remote_unmount_lasting(lamina_store *store, uint64_t layer_id, const char *target, uint64_t flags)
{
        struct lamina_mount_info mount = { .struct_size = sizeof(mount) };
        _cleanup_free_ char *absolute = NULL;
        uint64_t cursor = 0, anchor_id = 0;
        int r;

        if (!target)
                return end_lasting(store, layer_id, 0, flags);

        absolute = realpath(target, NULL);
        target = absolute ?: target;
        while (lamina_mount_next(store, layer_id, &cursor, &mount) > 0) {
                if (!(mount.flags & LAMINA_MOUNT_PERSIST))
                        continue;
                if (strcmp(mount.path, target) == 0)
                        return end_lasting(store, layer_id, mount.id, flags);
                if (!*mount.path || text_after(mount.path, store->root))
                        anchor_id = mount.id;
        }

        if (!attach_mount_shows_layer(target, layer_id))
                return error_set(-EINVAL, "cannot unmount the layer: it is not mounted at %s", target);

        r = attach_mount_undo(target, flags & LAMINA_UNMOUNT_LAZY);
        return r < 0 || anchor_id == 0 ? r : end_lasting(store, layer_id, anchor_id, flags);
}
