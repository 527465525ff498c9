/* SPDX-License-Identifier: Apache-2.0 */
/* Lasting mounts that have ended with their mount namespace, which tells nobody. */
#pragma once

#include "core/entry.h"

enum mount_fate {
        MOUNT_PRESENT,
        MOUNT_VANISHED,
        MOUNT_UNSEEN, /* no process that we can see has it, and the kernel does not say whether its namespace
                         lives */
};

/* Looks for a mount in all namespaces. `mount` is as from entry_load(). */
enum mount_fate vanished_judge(const lamina_store *store, const struct entry *mount);

/* Ends the entry of a mount if it is lasting and has certainly vanished. Leaves the error message as it is.
 */
void vanished_forget(lamina_store *store, slot_id id);
void vanished_forget_all(lamina_store *store);
