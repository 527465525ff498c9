/* SPDX-License-Identifier: Apache-2.0 */
#include "rig/disk.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/loop.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

/* XFS_IOC_GOINGDOWN, which ext4 has too. */
#define SHUTDOWN _IOR('X', 125, uint32_t)
#define SHUTDOWN_WITHOUT_FLUSH 2

static void attach(struct disk *disk)
{
        struct loop_config config = { .fd = disk->image_fd, .info.lo_flags = LO_FLAGS_AUTOCLEAR };
        int control;

        require_system(control = open("/dev/loop-control", O_RDWR | O_CLOEXEC));
        for (;;) {
                (void) snprintf(disk->device, sizeof(disk->device), "/dev/loop%d",
                                ioctl(control, LOOP_CTL_GET_FREE));
                require_system(disk->loop_fd = open(disk->device, O_RDWR | O_CLOEXEC));
                if (ioctl(disk->loop_fd, LOOP_CONFIGURE, &config) == 0)
                        break;

                require(errno == EBUSY, "cannot set up %s: %m", disk->device);
                close(disk->loop_fd);
        }
        close(control);
}

void disk_init_sized(struct disk *disk, const char *type, const char *target, unsigned megabytes)
{
        bool is_xfs = strcmp(type, "xfs") == 0;

        *disk = (struct disk){ .type = type, .target = target };
        require_system(disk->image_fd = open("/run", O_TMPFILE | O_RDWR | O_CLOEXEC, 0600));
        require_system(ftruncate(disk->image_fd, (off_t) (is_xfs ? MAX(megabytes, 300) : megabytes) << 20));
        attach(disk);

        if (is_xfs)
                run_program("mkfs.xfs", "-qK", disk->device);
        else
                run_program("mkfs.ext4", "-q", "-b4096", "-m0", "-i8192", "-Enodiscard", disk->device);
        require_system(mount(disk->device, target, type, 0, NULL));
}

void disk_init(struct disk *disk, const char *type, const char *target)
{
        disk_init_sized(disk, type, target, 32);
}

/* A shutdown of any other filesystem would take the machine with it. */
static void require_ours(const struct disk *disk, int fd)
{
        struct stat target, loop, image;
        struct loop_info64 backing;

        require_system(fstat(fd, &target));
        require_system(fstat(disk->loop_fd, &loop));
        require_system(fstat(disk->image_fd, &image));
        require_system(ioctl(disk->loop_fd, LOOP_GET_STATUS64, &backing));

        require(S_ISBLK(loop.st_mode) && target.st_dev == loop.st_rdev, "%s is not on %s", disk->target,
                disk->device);
        require(backing.lo_device == image.st_dev && backing.lo_inode == image.st_ino,
                "%s is not backed by our image", disk->device);
}

/* The old superblock, with its caches, is gone once the device can be had exclusively. */
static void await_release(const struct disk *disk)
{
        int fd;

        for (unsigned attempt = 0; (fd = open(disk->device, O_RDONLY | O_EXCL | O_CLOEXEC)) < 0; attempt++) {
                require(errno == EBUSY && attempt < 60000, "%s is still in use: %m", disk->device);
                usleep(1000);
        }
        close(fd);
}

void disk_cut(struct disk *disk)
{
        int fd;

        require_system(fd = open(disk->target, O_RDONLY | O_DIRECTORY | O_CLOEXEC));
        require_ours(disk, fd);
        require_system(ioctl(fd, SHUTDOWN, &(uint32_t){ SHUTDOWN_WITHOUT_FLUSH }));
        close(fd);

        require_system(umount2(disk->target, MNT_DETACH));
        await_release(disk);
        require_system(mount(disk->device, disk->target, disk->type, 0, NULL));
}

/* The kernel may write the table back at any time, before all that it refers to. */
static void write_back_table(const struct world *world)
{
        char path[128];
        int fd;

        (void) snprintf(path, sizeof(path), "%s/records", world->root);
        fd = open(path, O_WRONLY | O_CLOEXEC);
        if (fd >= 0) {
                require_system(sync_file_range(fd, 0, 0, SYNC_FILE_RANGE_WRITE_AND_WAIT));
                close(fd);
        }
}

/* A segment that outlives its filesystem's mount must be found stale, so now and then it is left. */
void disk_cut_world(struct disk *disk, struct world *world, unsigned variant)
{
        world_close(world);
        if (variant % 2 == 1)
                write_back_table(world);

        disk_cut(disk);
        if (variant % 3 != 2)
                world_delete_segment(world);
}
