/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Loop devices, never two on one writable image, in whatever namespaces their users are.
 *
 * Whoever attaches an image first locks it, through the very open file that the device then keeps. So the
 * lock lasts as long as the device does, and the device goes with its last user, however that one ends. The
 * lock's length tells others which device it is.
 *
 * No library offers that protocol; the rest is two ioctls.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define LOOP_BLOCK_SIZE 4096

/* Says why, if this process can have no loop device. */
int loop_check(void);

/* Returns a descriptor of the device that the image is attached to, and attaches it if there is none. */
int loop_open(int dir_fd, const char *path, uint64_t timeout_usec);

/* Returns a descriptor of the image that keeps it off all devices. -EAGAIN, with no message, if it is on one.
 */
int loop_exclude(int dir_fd, const char *path);

/*
 * As loop_open(), for an image that never changes, and that `image_fd` has open for reading. Two devices on
 * it cost only time and memory, so nobody waits long for another who is attaching it.
 */
int loop_open_read_only(int image_fd);

/* Whether the image seems to be on a device. */
bool loop_is_attached(int image_fd);
