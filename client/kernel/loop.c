/* SPDX-License-Identifier: Apache-2.0 */
#include "kernel/loop.h"

#include <fcntl.h>
#include <linux/loop.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "base/error.h"
#include "shm/crash.h"
#include "shm/wait.h"

#define LOOP_CONTROL "/dev/loop-control"
#define RETRY_USEC 1000
#define ATTACH_ATTEMPTS 10000
#define PATIENCE_USEC (200 * USEC_PER_MSEC)

/* The lock's length while the device is not yet known, and for device 0. */
#define LENGTH_ATTACHING 1
#define LENGTH_FIRST_DEVICE 2

/* -EAGAIN, with no message, for a device that is being removed. */
static int open_device(int number, int flags)
{
        char path[32];
        int fd;

        (void) snprintf(path, sizeof(path), "/dev/loop%d", number);
        fd = open(path, flags | O_CLOEXEC);
        if (fd >= 0)
                return fd;
        return errno == ENXIO ? -EAGAIN : error_errno(-errno, "cannot open the loop device %s", path);
}

static int find_free(void)
{
        _cleanup_close_ int fd = open(LOOP_CONTROL, O_RDWR | O_CLOEXEC);
        int number = fd < 0 ? -1 : ioctl(fd, LOOP_CTL_GET_FREE);

        return number < 0 ? error_errno(-errno, "cannot get a loop device from " LOOP_CONTROL) : number;
}

int loop_check(void)
{
        int number = find_free();
        _cleanup_close_ int fd = number < 0 ? number : open_device(number, O_RDONLY);

        return fd < 0 && fd != -EAGAIN ? fd : 0;
}

static int lock(int image_fd, short type, off_t length)
{
        if (fcntl(image_fd, F_OFD_SETLK, &(struct flock){ .l_type = type, .l_len = length }) == 0)
                return 0;
        return errno == EAGAIN ? -EAGAIN : error_errno(-errno, "cannot lock its filesystem image");
}

/* -EAGAIN: another process took the free device first. */
static int attach(int image_fd, bool writable)
{
        struct loop_config config = {
                .fd = image_fd,
                .block_size = LOOP_BLOCK_SIZE,
                .info.lo_flags = LO_FLAGS_AUTOCLEAR | (writable ? LO_FLAGS_DIRECT_IO : LO_FLAGS_READ_ONLY),
        };
        int number = find_free(), r;
        _cleanup_close_ int fd = number < 0 ? number : open_device(number, writable ? O_RDWR : O_RDONLY);

        if (fd < 0)
                return fd;
        if (ioctl(fd, LOOP_CONFIGURE, &config) < 0)
                return errno == EBUSY ? -EAGAIN : error_errno(-errno, "cannot set up a loop device");
        CRASH_POINT("loop-attached");

        r = lock(image_fd, writable ? F_WRLCK : F_RDLCK, LENGTH_FIRST_DEVICE + number);
        if (r < 0)
                return r;

        /* A kernel may refuse to mount a device that is open for writing. */
        return writable ? open_device(number, O_RDONLY) : TAKE_FD(fd);
}

/* -EAGAIN: the device is being set up, or has just gone. Once it is open it stays. */
static int join(int image_fd)
{
        struct flock holder = { .l_type = F_WRLCK, .l_len = LENGTH_ATTACHING };
        _cleanup_close_ int fd = -EBADF;
        struct loop_info64 info;
        struct stat st;

        if (fcntl(image_fd, F_OFD_GETLK, &holder) < 0 || fstat(image_fd, &st) < 0)
                return error_errno(-errno, "cannot examine its filesystem image");
        if (holder.l_type == F_UNLCK || holder.l_len < LENGTH_FIRST_DEVICE)
                return -EAGAIN;

        fd = open_device((int) (holder.l_len - LENGTH_FIRST_DEVICE), O_RDONLY);
        if (fd < 0)
                return fd;
        if (ioctl(fd, LOOP_GET_STATUS64, &info) < 0 || info.lo_device != st.st_dev ||
            info.lo_inode != st.st_ino)
                return -EAGAIN;
        return TAKE_FD(fd);
}

int loop_open(int dir_fd, const char *path, uint64_t timeout_usec)
{
        _cleanup_close_ int image_fd = openat(dir_fd, path, O_RDWR | O_CLOEXEC | O_NOFOLLOW);
        uint64_t began = clock_usec(CLOCK_MONOTONIC);

        if (image_fd < 0)
                return error_errno(-errno, "cannot open its filesystem image");

        for (;;) {
                int r = lock(image_fd, F_WRLCK, LENGTH_ATTACHING);

                r = r == -EAGAIN ? join(image_fd) : r ?: attach(image_fd, true);
                if (r != -EAGAIN)
                        return r;
                if (clock_usec(CLOCK_MONOTONIC) - began >= timeout_usec)
                        return error_set(-ETIMEDOUT, "timed out waiting for another process to put its "
                                                     "filesystem image on a loop device");
                usleep(RETRY_USEC);
        }
}

int loop_exclude(int dir_fd, const char *path)
{
        _cleanup_close_ int fd = openat(dir_fd, path, O_RDWR | O_CLOEXEC | O_NOFOLLOW);

        if (fd < 0)
                return error_errno(-errno, "cannot open its filesystem image");
        return lock(fd, F_WRLCK, LENGTH_ATTACHING) ?: TAKE_FD(fd);
}

bool loop_is_attached(int image_fd)
{
        struct flock holder = { .l_type = F_WRLCK, .l_len = LENGTH_ATTACHING };

        return fcntl(image_fd, F_OFD_GETLK, &holder) == 0 && holder.l_type != F_UNLCK;
}

static int join_or_attach(int image_fd)
{
        for (unsigned attempt = 0; attempt < ATTACH_ATTEMPTS; attempt++) {
                int r = join(image_fd);

                if (r == -EAGAIN)
                        r = attach(image_fd, false);
                if (r != -EAGAIN)
                        return r;
                usleep(MIN(attempt * attempt, RETRY_USEC));
        }
        return error_set(-EBUSY, "other processes keep taking each free loop device first");
}

/* Of a hundred jobs that start at once, one attaches the image. If that one stalls, the others go ahead. */
int loop_open_read_only(int image_fd)
{
        const uint64_t deadline = clock_usec(CLOCK_MONOTONIC) + PATIENCE_USEC;
        int r;

        while ((r = join(image_fd)) == -EAGAIN && flock(image_fd, LOCK_EX | LOCK_NB) < 0 &&
               clock_usec(CLOCK_MONOTONIC) < deadline)
                usleep(RETRY_USEC);
        if (r != -EAGAIN)
                return r;

        r = join_or_attach(image_fd);

        /* Closing would not do: the device keeps the file. */
        (void) flock(image_fd, LOCK_UN);
        return r;
}
