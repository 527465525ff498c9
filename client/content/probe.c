/* SPDX-License-Identifier: Apache-2.0 */
#include "content/probe.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include "base/io.h"
#include "erofs/image-writer.h"
#include "kernel/erofs-mount.h"
#include "kernel/gate.h"
#include "kernel/host.h"
#include "kernel/overlay.h"

#define FILE_NAME "probe"
#define LOST_NAME "unobtainable"
#define LAYER "10" /* any id will do */

static const char text[] = "read through a stub";

/* FILE_NAME leads to `redirect`, and LOST_NAME to a file that is nowhere. */
static int mount_image(const char *redirect)
{
        _cleanup_close_ int fd = memfd_create("lamina-probe", MFD_CLOEXEC);
        _cleanup_(erofs_writer_freep) struct erofs_writer *writer = NULL;
        const struct tar_entry file = { .mode = S_IFREG | 0400, .size = sizeof(text) };
        struct erofs_child children[2 + 2] = { { .name = FILE_NAME, .mode = S_IFREG },
                                               { .name = LOST_NAME, .mode = S_IFREG } };
        int r;

        r = fd < 0 ? error_errno(-errno, "cannot make a file in memory") : erofs_writer_new(fd, &writer);
        if (r >= 0)
                r = erofs_add_inode(writer, &file, redirect, &children[0].nid)
                            ?: erofs_add_inode(writer, &file, "/" LAYER "/2", &children[1].nid);
        if (r >= 0)
                r = erofs_add_directory(writer, &(struct tar_entry){ .mode = S_IFDIR | 0700 }, children, 2,
                                        NULL);
        return r < 0 ? r : erofs_mount(fd, false);
}

static int mount_data(void)
{
        _cleanup_close_ int fs_fd = fsopen("tmpfs", FSOPEN_CLOEXEC), fd = -EBADF;
        int r;

        if (fs_fd >= 0 && fsconfig(fs_fd, FSCONFIG_CMD_CREATE, NULL, NULL, 0) == 0)
                fd = fsmount(fs_fd, FSMOUNT_CLOEXEC, 0);

        r = fd < 0 ? -errno : file_write_flushed(fd, FILE_NAME, text, sizeof(text));
        return r < 0 ? error_errno(r, "cannot mount a tmpfs") : TAKE_FD(fd);
}

static int read_stub(int fd, const char *name)
{
        _cleanup_free_ char *found = NULL;
        size_t size = 0;
        const int r = file_read(fd, name, sizeof(text), &found, &size);

        return r >= 0 && (size != sizeof(text) || memcmp(found, text, size) != 0) ? -EBADMSG : r;
}

static int try_mount(void)
{
        _cleanup_close_ int data_fd = -EBADF, image_fd = -EBADF, fd = -EBADF;
        int r;

        if (host_is_rootless())
                return error_set(-EPERM, "only the host's root can mount EROFS");
        if (!overlay_has_new_options())
                return error_set(-EOPNOTSUPP, "this kernel's overlayfs is too old");

        r = data_fd = mount_data();
        if (r >= 0)
                r = image_fd = mount_image("/" FILE_NAME);
        if (r >= 0)
                r = fd = overlay_create(
                        &(struct overlay){ .source = "lamina-probe",
                                           .lowers = (const char *[]){ EROFS_MOUNT_PATH(image_fd) },
                                           .n_lowers = 1,
                                           .data = EROFS_MOUNT_PATH(data_fd) });
        if (r < 0)
                return r;

        r = read_stub(fd, FILE_NAME);
        return r < 0 ? error_errno(r, "this kernel's overlayfs does not follow a file to a data-only layer")
                     : 0;
}

int probe_shared_form(void)
{
        const int r = try_mount();

        /* These say nothing of the kernel, and must not make anyone unpack layers or choose a form. */
        if (r >= 0 || r == -ENOMEM || r == -EMFILE || r == -ENFILE || r == -ENOSPC || r == -EIO ||
            r == -EBUSY)
                return r < 0 ? error_prefix(r, "cannot try the shared form") : 0;
        return error_prefix(-EOPNOTSUPP,
                            "the shared form cannot be mounted here (it takes root and Linux 6.16)");
}

int probe_store(const lamina_store *store)
{
        _Atomic uint64_t *known = store_variable(store, VARIABLE_SHARED_MOUNTS);
        int r;

        if (atomic_load(known) != 0)
                return overlay_has_new_options();

        r = probe_shared_form();
        if (r < 0)
                return r == -EOPNOTSUPP ? 0 : r;

        atomic_store(known, 1);
        return 1;
}

static int fetch_first(void *userdata, uint64_t layer, uint64_t number)
{
        const int *late_fd = userdata;

        (void) layer;
        return number == 1 && mkdirat(*late_fd, LAYER, 0700) == 0
                       ? file_write_flushed(*late_fd, LAYER "/1", text, sizeof(text))
                       : -EIO;
}

static int try_gate(void)
{
        _cleanup_close_ int data_fd = mount_data(), late_fd = -EBADF, image_fd = -EBADF, fd = -EBADF;
        _cleanup_(gate_freep) struct gate *gate = NULL;
        char fetch[GATE_PATH_SIZE], fail[GATE_PATH_SIZE];
        int r = data_fd;

        if (r >= 0)
                r = late_fd = mount_data();
        if (r >= 0)
                r = image_fd = mount_image("/" LAYER "/1");
        if (r >= 0)
                r = gate_start(fetch_first, &late_fd, &gate);
        if (r >= 0)
                r = fd = overlay_create(&(struct overlay){
                        .source = "lamina-probe",
                        .lowers = (const char *[]){ EROFS_MOUNT_PATH(image_fd) },
                        .n_lowers = 1,
                        .data = EROFS_MOUNT_PATH(data_fd),
                        .more_data =
                                (const char *[]){ gate_path(gate, "fetch", fetch), EROFS_MOUNT_PATH(late_fd),
                                                  gate_path(gate, "fail", fail), NULL } });
        if (r < 0)
                return r;

        if (read_stub(fd, FILE_NAME) < 0 || read_stub(fd, LOST_NAME) != -EIO)
                return error_set(-EOPNOTSUPP,
                                 "this kernel's overlayfs does not wait for a file that is missing");
        return 0;
}

int probe_gate(const lamina_store *store)
{
        _Atomic uint64_t *known = store_variable(store, VARIABLE_GATED_MOUNTS);
        const int r = atomic_load(known) != 0 ? 0 : try_gate();

        if (r >= 0)
                atomic_store(known, 1);
        return r;
}
