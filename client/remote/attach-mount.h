/* SPDX-License-Identifier: Apache-2.0 */
/* Mounts that a client of the service attaches by itself, in its own mount namespace. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Whether `path` is the root of a mount of that layer. */
bool attach_mount_shows_layer(const char *path, uint64_t layer_id);

/* The absolute path of an existing directory, for free(). */
int attach_mount_resolve(const char *target, char **ret);

int attach_mount(int mount_fd, const char *path);
int attach_mount_undo(const char *path, bool lazily);
