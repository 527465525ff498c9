/* SPDX-License-Identifier: Apache-2.0 */
/*
 * org.lamina.Registry1: mounts. No method takes a path. A caller that wants a mount somewhere gets it as a
 * descriptor, and attaches it with its own privileges.
 */
#include <fcntl.h>
#include <inttypes.h>
#include <sys/mount.h>

#include "bus/handover.h"
#include "bus/objects.h"
#include "bus/options.h"

static int make_mount(struct call *call, uint64_t flags, int *tied, lamina_mountpoint **ret)
{
        struct lamina_mount_options options = { .struct_size = sizeof(options), .flags = flags };
        uint64_t id = 0;
        const struct bus_option table[] = {
                OPTION_NUMBER("id", id),
                OPTION_SWITCH("tied", *tied),
                OPTION_FLAG("read-only", options.flags, LAMINA_MOUNT_READ_ONLY),
                OPTION_FLAG("nosuid", options.flags, LAMINA_MOUNT_NOSUID),
                OPTION_FLAG("nodev", options.flags, LAMINA_MOUNT_NODEV),
                OPTION_FLAG("noexec", options.flags, LAMINA_MOUNT_NOEXEC),
                OPTION_FLAG("join", options.flags, LAMINA_MOUNT_JOIN),
                OPTION_FLAG("as-is", options.flags, LAMINA_MOUNT_AS_IS),
                OPTION_TEXT("selinux-label", options.selinux_label),
                OPTION_NUMBER("for-namespace", options.for_namespace),
                OPTION_ID_MAP("uid-map", options.uid_map, options.n_uid_map),
                OPTION_ID_MAP("gid-map", options.gid_map, options.n_gid_map),
                { 0 },
        };
        lamina_layer *layer;
        const char *ref;
        int r;

        r = call_read_ref(call, &ref, table);
        if (r >= 0)
                r = call_use_layer(call, ref, id, &layer);
        if (r < 0)
                return r;

        if (!*tied)
                options.flags |= LAMINA_MOUNT_PERSIST;
        if (!call->peer->trusted)
                options.flags |= LAMINA_MOUNT_NOSUID | LAMINA_MOUNT_NODEV;
        return call_library(call, lamina_mount(layer, &options, ret));
}

/* `result` is that of filling the reply: a mount of which the caller will not hear is undone. */
static int keep_mount(struct call *call, lamina_mountpoint *mountpoint, int *copy_fd, bool tied, int result)
{
        if (result < 0) {
                (void) lamina_unmount(mountpoint, LAMINA_UNMOUNT_LAZY);
                return result;
        }
        if (tied)
                return peer_resources_add_mount(&call->peer->resources, lamina_mountpoint_id(mountpoint),
                                                mountpoint, TAKE_FD(*copy_fd));
        return call_library(call, lamina_unmount(mountpoint, LAMINA_UNMOUNT_KEEP));
}

static int mount_in_store(struct call *call, const char *signature)
{
        lamina_mountpoint *mountpoint;
        int tied = false, r;

        r = make_mount(call, 0, &tied, &mountpoint);
        if (r < 0)
                return r;

        r = sd_bus_message_append(call->reply, signature, PLAIN(lamina_mountpoint_path(mountpoint)),
                                  lamina_mountpoint_id(mountpoint));
        return keep_mount(call, mountpoint, &(int){ -EBADF }, tied, r);
}

static int mount_layer(struct call *call)
{
        return mount_in_store(call, "s");
}
CALL_HANDLER(mount_layer, ACCESS_MOUNT)

static int mount_layer_with_id(struct call *call)
{
        return mount_in_store(call, "st");
}
CALL_HANDLER(mount_layer_with_id, ACCESS_MOUNT)

static int open_mount(struct call *call)
{
        _cleanup_close_ int copy = -EBADF;
        lamina_mountpoint *mountpoint;
        int tied = true, r;

        r = make_mount(call, LAMINA_MOUNT_DETACHED, &tied, &mountpoint);
        if (r < 0)
                return r;

        r = call_library(call, lamina_mountpoint_fd(mountpoint));

        /* Once the caller has attached it, we could share it with nobody. Linux 6.15 lets us send a copy. */
        if (r >= 0)
                copy = open_tree(r, "", OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_EMPTY_PATH);
        if (r >= 0)
                r = sd_bus_message_append(call->reply, "ht", copy >= 0 ? copy : r,
                                          lamina_mountpoint_id(mountpoint));
        return keep_mount(call, mountpoint, &copy, tied, r);
}
CALL_HANDLER(open_mount, ACCESS_MOUNT)

/* Returns 0 if that mount is not tied to the caller. */
static int end_tied(struct call *call, uint64_t id, uint64_t flags)
{
        struct peer *peer = call->peer;
        lamina_mountpoint *mountpoint;
        int r;

        while (peer && !peer_resources_take_mount(&peer->resources, id, &mountpoint))
                peer = peer->earlier;
        if (!peer)
                return 0;

        /* One that was handed over is a lasting mount already, and someone else may have ended it. */
        if (mountpoint)
                r = lamina_unmount(mountpoint, flags);
        else
                r = flags & LAMINA_UNMOUNT_KEEP ? 0 : lamina_unmount_id(call->store, id, flags);
        if (r >= 0 || (!mountpoint && r == -ENOENT)) {
                if (!mountpoint)
                        handover_forget(call->server, id);
                return 1;
        }

        call_library(call, r);
        (void) peer_resources_add_mount(&peer->resources, id, mountpoint, -EBADF);
        return r;
}

static int unmount_layer(struct call *call)
{
        struct lamina_mount_info mount = { .struct_size = sizeof(mount) };
        uint64_t id = 0, mount_id = 0, flags = 0, cursor = 0;
        int lasting = false;
        const struct bus_option table[] = {
                OPTION_NUMBER("id", id),
                OPTION_NUMBER("mount", mount_id),
                OPTION_SWITCH("lasting", lasting),
                OPTION_FLAG("lazy", flags, LAMINA_UNMOUNT_LAZY),
                { 0 },
        };
        const char *ref;
        int r;

        r = call_read_ref(call, &ref, table);
        if (r >= 0)
                r = call_find_layer(call, ref, id, &id);
        if (r < 0)
                return r;

        while ((r = call_library(call, lamina_mount_next(call->store, id, &cursor, &mount))) > 0) {
                if ((mount_id != 0 && mount.id != mount_id) ||
                    (lasting && !(mount.flags & LAMINA_MOUNT_PERSIST)))
                        continue;

                r = end_tied(call, mount.id, flags);
                if (r != 0)
                        return r;
                if (mount_id != 0)
                        return call_library(call, lamina_unmount_id(call->store, mount_id, flags));
        }
        if (r < 0)
                return r;
        if (mount_id != 0)
                return call_fail(call, -ENOENT, "layer %" PRIu64 " has no mount %" PRIu64, id, mount_id);
        return call_library(call, lamina_unmount_lasting(call->store, id, NULL, flags));
}
CALL_HANDLER(unmount_layer, ACCESS_MOUNT)

/* Ending one's own mount needs no consent, which may have lapsed since it was made. */
static int close_mount(struct call *call)
{
        uint64_t id, flags = 0;
        const struct bus_option table[] = {
                OPTION_FLAG("lazy", flags, LAMINA_UNMOUNT_LAZY),
                OPTION_FLAG("keep", flags, LAMINA_UNMOUNT_KEEP),
                { 0 },
        };
        int r;

        r = sd_bus_message_read(call->message, "t", &id);
        if (r >= 0)
                r = call_read_options(call, table);
        if (r >= 0)
                r = end_tied(call, id, flags);
        if (r == 0)
                return call_fail(call, -ENOENT, "mount %" PRIu64 " is not tied to this connection", id);
        return r;
}
CALL_HANDLER(close_mount, ACCESS_OWN)

const sd_bus_vtable mount_methods_vtable[] = {
        SD_BUS_VTABLE_START(0),
        METHOD("MountLayer", ("s", ref, "a{sv}", options), ("s", path), on_mount_layer),
        METHOD("MountLayerWithId", ("s", ref, "a{sv}", options), ("s", path, "t", id),
               on_mount_layer_with_id),
        METHOD("OpenMount", ("s", ref, "a{sv}", options), ("h", mount, "t", id), on_open_mount),
        METHOD("UnmountLayer", ("s", ref, "a{sv}", options), (NULL), on_unmount_layer),
        METHOD("CloseMount", ("t", id, "a{sv}", options), (NULL), on_close_mount),
        SD_BUS_VTABLE_END,
};
