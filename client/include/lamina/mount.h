/* SPDX-License-Identifier: Apache-2.0 */
/* Mounting layers with overlayfs. */
#pragma once

#include <lamina/common.h>

LAMINA_BEGIN_DECLS

#define LAMINA_MOUNT_PERSIST (UINT64_C(1) << 0)  /* outlives its owner */
#define LAMINA_MOUNT_DETACHED (UINT64_C(1) << 1) /* only a descriptor, in no mount table */
#define LAMINA_MOUNT_READ_ONLY (UINT64_C(1) << 2)
#define LAMINA_MOUNT_NOSUID (UINT64_C(1) << 3)
#define LAMINA_MOUNT_NODEV (UINT64_C(1) << 4)
#define LAMINA_MOUNT_NOEXEC (UINT64_C(1) << 5)

/*
 * Share an active layer's mount even if it is in another mount namespace, or detached in another process, as
 * a job's is. That takes the right to enter the namespace of the mount's owner.
 */
#define LAMINA_MOUNT_JOIN (UINT64_C(1) << 6)

/* If an active layer is mounted already, take that mount's id map and SELinux label in place of those given.
 */
#define LAMINA_MOUNT_AS_IS (UINT64_C(1) << 7)

/* Files that the layer gives to ids `inside`... appear as owned by ids `outside`... */
struct lamina_id_range {
        uint32_t inside;
        uint32_t outside;
        uint32_t count;
};

struct lamina_mount_options {
        uint64_t struct_size;
        uint64_t flags;
        const char *target; /* an existing directory; NULL for one inside the store */
        const char *selinux_label;
        const struct lamina_id_range *uid_map;
        size_t n_uid_map;
        const struct lamina_id_range *gid_map;
        size_t n_gid_map;
        uint64_t for_namespace; /* for a service: the inode number of its caller's mount namespace, to note */
};

/*
 * Mounts a layer: read-only unless it is active. Mounts are counted, so callers that ask for the same place
 * share one, and it ends with the last of them. A mount keeps its layer, with or without the handle. An
 * active layer whose existing mount this process cannot reach gives -EBUSY.
 */
LAMINA_API int lamina_mount(lamina_layer *layer, const struct lamina_mount_options *options,
                            lamina_mountpoint **ret);

LAMINA_API uint64_t lamina_mountpoint_id(const lamina_mountpoint *mountpoint);
LAMINA_API const char *lamina_mountpoint_path(const lamina_mountpoint *mountpoint); /* NULL if detached */

/* Returns an O_PATH descriptor of the mount's root, owned by the mountpoint. */
LAMINA_API int lamina_mountpoint_fd(lamina_mountpoint *mountpoint);

#define LAMINA_UNMOUNT_LAZY (UINT64_C(1) << 0) /* detach it even if files in it are in use */
#define LAMINA_UNMOUNT_KEEP (UINT64_C(1) << 1) /* only free the object; the mount becomes a lasting one */

/* Ends the mount and frees the object. After a failure, such as -EBUSY, both are as before. Accepts NULL. */
LAMINA_API int lamina_unmount(lamina_mountpoint *mountpoint, uint64_t flags);

/*
 * Ends one of the layer's lasting mounts: one at `target`, or with NULL one inside the store, else the only
 * place there is. Gives -EINVAL if there is none.
 */
LAMINA_API int lamina_unmount_lasting(lamina_store *store, uint64_t layer_id, const char *target,
                                      uint64_t flags);

/* Ends the lasting mount `mount_id`. */
LAMINA_API int lamina_unmount_id(lamina_store *store, uint64_t mount_id, uint64_t flags);

struct lamina_mount_info {
        uint64_t struct_size;
        uint64_t flags; /* LAMINA_MOUNT_* */
        uint64_t id;
        uint64_t layer_id;
        uint64_t created_usec;
        uint64_t mount_namespace;    /* its inode number */
        uint64_t pid;                /* of its owner; 0 for a lasting mount */
        char path[LAMINA_PATH_SIZE]; /* empty if detached */
        uint64_t
                for_namespace; /* from which it was asked for through the service, if that is another; or 0 */
};

/* Iterates over one layer's mounts, one item for each count. Start with `*cursor` at 0. */
LAMINA_API int lamina_mount_next(lamina_store *store, uint64_t layer_id, uint64_t *cursor,
                                 struct lamina_mount_info *info);

LAMINA_END_DECLS
