/* SPDX-License-Identifier: Apache-2.0 */
/* Reading a layer's init files back, to put them on another parent. */
#pragma once

#include "core/store.h"

/* Starts zeroed. */
struct init_copy {
        struct lamina_init_file *files;
        size_t n;
};

/*
 * For an init layer on the committed layer `parent`, whose directories it leaves as they are. With `upper`, a
 * path from `layers_fd`, it leaves out what that tree has changed or deleted, and takes modes from there.
 */
int init_copy_read(const lamina_store *store, slot_id id, const char *upper, slot_id parent,
                   struct init_copy *copy);
void init_copy_done(struct init_copy *copy);
