/* SPDX-License-Identifier: Apache-2.0 */
/*
 * A private mount of the store with nothing mounted in it. For each lower layer the kernel goes through all
 * that is mounted on that layer's mount, so with thousands of containers a deep stack is slow on the store's
 * own.
 */
#pragma once

#include "core/store.h"

#define PRIVATE_CLONE_PATH_SIZE 48

/* The path of layers/ in it, or NULL where the kernel or this thread's mount namespace cannot use it. */
const char *private_clone_path(lamina_store *store, char buffer[static PRIVATE_CLONE_PATH_SIZE]);
