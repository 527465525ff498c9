/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Mounting a metadata image. It goes through a loop device where there is one, although the kernel can mount
 * a file: only mounts of one device share a superblock, and with it their caches of inodes and names.
 */
#pragma once

#define EROFS_MOUNT_PATH_SIZE 32

/* Returns a descriptor of a detached mount. The loop device goes with the last overlay that is made on it. */
int erofs_mount(int image_fd, char ret_path[static EROFS_MOUNT_PATH_SIZE]);
