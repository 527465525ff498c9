/* SPDX-License-Identifier: Apache-2.0 */
#include "bench/operations.h"

#include <fcntl.h>
#include <sys/stat.h>

static int create(lamina_store *store, const struct settings *settings, const char *name, lamina_layer **ret)
{
        struct lamina_create_options options = { .struct_size = sizeof(options),
                                                 .flags = settings->create_flags };

        return lamina_create(store, name, BASE_TAG, &options, ret) < 0 ? fail_library() : 0;
}

int operation_create(lamina_store *store, const struct settings *settings, const char *name)
{
        return create(store, settings, name, NULL);
}

int operation_remove(lamina_store *store, const struct settings *settings, const char *name)
{
        (void) settings;
        return lamina_remove(store, name, NULL) < 0 ? fail_library() : 0;
}

/* One file, which copies up one directory. Since it must be new, this also shows one layer's files in
 * another. */
static int touch(int root_fd, const char *name)
{
        const int flags = O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC;
        _cleanup_close_ int etc_fd = openat(root_fd, "etc", O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
        _cleanup_close_ int fd = openat(etc_fd >= 0 ? etc_fd : root_fd, TOUCHED_NAME, flags, 0644);

        if (fd < 0 || write(fd, "x", 1) != 1)
                return fail_errno(errno, "cannot write a file in \"%s\"", name);
        return 0;
}

static int use(lamina_layer *layer, const struct settings *settings, const char *name)
{
        struct lamina_mount_options options = { .struct_size = sizeof(options),
                                                .flags = settings->mount_flags };
        lamina_mountpoint *mountpoint;
        int root_fd, r;

        if (lamina_mount(layer, &options, &mountpoint) < 0)
                return fail_library();
        root_fd = lamina_mountpoint_fd(mountpoint);
        r = root_fd < 0 ? fail_library() : touch(root_fd, name);
        return lamina_unmount(mountpoint, 0) < 0 ? fail_library() : r;
}

int operation_cycle(lamina_store *store, const struct settings *settings, const char *name)
{
        lamina_layer *layer = NULL;
        int r;

        if (create(store, settings, name, &layer) != 0)
                return EXIT_FAILURE;
        r = use(layer, settings, name);
        if (lamina_release(layer) < 0)
                return fail_library();
        return r != 0 ? r : operation_remove(store, settings, name);
}
