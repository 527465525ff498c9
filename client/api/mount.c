/* SPDX-License-Identifier: Apache-2.0 */
/* The calls of <lamina/mount.h> that mount and unmount. */
#include <string.h>

#include "base/sized.h"
#include "base/text.h"
#include "common/closed-stdio.h"
#include "core/handle.h"
#include "core/resolve.h"
#include "kernel/id-map.h"
#include "mount/detached.h"
#include "mount/mount.h"
#include "mount/mountpoint.h"
#include "remote/remote.h"

static int check_options(const struct lamina_mount_options *options)
{
        const char *label = options->selinux_label;

        if ((options->flags & LAMINA_MOUNT_DETACHED) && options->target)
                return error_set(-EINVAL, "a detached mount has no target");
        if (label && (!*label || strlen(label) > 255 || !text_is_plain(label) || strpbrk(label, "\"\\ ")))
                return error_set(-EINVAL, "\"%.256s\" is not an SELinux label", label);
        return id_map_check(options);
}

int lamina_mount(lamina_layer *handle, const struct lamina_mount_options *given, lamina_mountpoint **ret)
{
        struct lamina_mount_options options;
        struct entry layer;
        NO_CANCEL();
        GUARD_STDIO();
        int r;

        r = handle_check(handle);
        if (r >= 0)
                r = options_read(&options, sizeof(options), given,
                                 LAMINA_MOUNT_PERSIST | LAMINA_MOUNT_DETACHED | LAMINA_MOUNT_JOIN |
                                         LAMINA_MOUNT_AS_IS | MOUNT_RESTRICTIONS);
        if (r >= 0 && !ret && !(options.flags & LAMINA_MOUNT_PERSIST))
                r = error_set(-EINVAL, "the place for the mountpoint is NULL");
        if (r >= 0)
                r = resolve_id(handle->store, handle->id, true, &layer);
        if (r < 0)
                return r;

        r = check_options(&options);
        if (r >= 0 && handle->store->remote)
                return remote_mount(handle, &options, ret);
        if (r >= 0)
                r = mount_layer(handle->store, handle->id, &options, ret);

        return r < 0 ? error_prefix(r, "cannot mount \"%s\"", layer.record.name) : 0;
}

int lamina_unmount(lamina_mountpoint *mountpoint, uint64_t flags)
{
        NO_CANCEL();
        GUARD_STDIO();
        int r;

        r = flags_check(flags, LAMINA_UNMOUNT_LAZY | LAMINA_UNMOUNT_KEEP);
        if (r < 0 || !mountpoint)
                return r;

        if (mountpoint->path)
                closep(&mountpoint->fd);

        if (!mountpoint->store->forked)
                r = mountpoint->store->remote ? remote_unmount(mountpoint, flags)
                                              : mountpoint_unmount(mountpoint, flags);

        /* A forced removal may have ended it already. */
        if (r < 0 && r != -ENOENT)
                return r;

        mountpoint_free(mountpoint);
        return 0;
}

int lamina_unmount_lasting(lamina_store *store, uint64_t layer_id, const char *target, uint64_t flags)
{
        struct entry layer;
        NO_CANCEL();
        GUARD_STDIO();
        int r;

        r = store_check(store) ?: flags_check(flags, LAMINA_UNMOUNT_LAZY);
        if (r >= 0)
                r = resolve_id(store, layer_id, true, &layer);
        if (r < 0)
                return r;
        return store->remote ? remote_unmount_lasting(store, layer_id, target, flags)
                             : mountpoint_end_lasting(store, &layer, target, flags);
}

int lamina_unmount_id(lamina_store *store, uint64_t mount_id, uint64_t flags)
{
        NO_CANCEL();
        GUARD_STDIO();
        int r;

        r = store_check(store) ?: flags_check(flags, LAMINA_UNMOUNT_LAZY);
        if (r < 0)
                return r;
        return store->remote ? remote_unmount_id(store, mount_id, flags)
                             : mountpoint_end_id(store, mount_id, flags);
}
