/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Mounting a metadata image. Only mounts of one loop device share a superblock, and with it their caches of
 * inodes and names. But setting a device up and taking it down takes milliseconds, which a mount of the file
 * itself does not.
 */
#pragma once

#include <stdbool.h>

#define EROFS_MOUNT_PATH_SIZE 32

/*
 * Returns a descriptor of a detached mount: of the image's loop device if it is on one, or else of the file
 * if the caller expects to be `alone`, or else of a new device. That goes with the last overlay that is made
 * on it.
 */
int erofs_mount(int image_fd, bool alone);

/* A path that leads to the descriptor's file or mount. */
char *erofs_mount_path(int fd, char buffer[static EROFS_MOUNT_PATH_SIZE]);

#define EROFS_MOUNT_PATH(fd) erofs_mount_path(fd, (char[EROFS_MOUNT_PATH_SIZE]){ 0 })
