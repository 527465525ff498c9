/* SPDX-License-Identifier: Apache-2.0 */
/* Debian's docker-registry on the sandbox's loopback, with a few images of two layers that overlap. */
#pragma once

#include <sys/types.h>

#include "rig/file-sets.h"

#define N_REMOTE_IMAGES 8

extern const struct lamina_registry_options remote_options;

/* Starts the registry, which ends with this process, and fills it. Call it once, before any world_init(). */
pid_t remote_images_serve(void);

const char *remote_image_name(unsigned number);
file_set remote_image_files(unsigned number);

/* Whether its layers are zstd:chunked. The others have gzip. */
bool remote_image_is_chunked(unsigned number);
