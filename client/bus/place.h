/* SPDX-License-Identifier: Apache-2.0 */
/* Mounts that a client of the service attaches by itself, in its own mount namespace. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Whether `path` is the root of a mount of that layer. */
bool place_shows_layer(const char *path, uint64_t layer_id);

/* The absolute path of an existing directory, for free(). */
int place_resolve(const char *target, char **ret);

int place_attach(int mount_fd, const char *path);
int place_detach(const char *path, bool lazily);
