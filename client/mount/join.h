/* SPDX-License-Identifier: Apache-2.0 */
/* LAMINA_MOUNT_JOIN: sharing the superblock of a mount that is out of this process's sight. */
#pragma once

#include "core/entry.h"

/* Returns a detached copy of the mount. -ENOENT, with no message, if its owner cannot be reached. */
int join_mount(const lamina_store *store, const struct entry *mount);
