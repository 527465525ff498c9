/* SPDX-License-Identifier: Apache-2.0 */
/*
 * A private mount of the store with nothing mounted in it. For each lower layer the kernel goes through all
 * that is mounted on that layer's mount, so with thousands of containers a deep stack is slow on the store's
 * own.
 */
#pragma once

#include <stdint.h>

#include <lamina.h>

#define BARE_PATH_SIZE 48

/* Made when first wanted, and kept until the store is closed. */
struct bare_mount {
        int fd;
        uint64_t origin; /* the unique id of the mount that it was, or could not be, cloned from */
};

/* The path of layers/ in it, or NULL where the kernel or this thread's mount namespace cannot use it. */
const char *bare_mount_path(lamina_store *store, char buffer[static BARE_PATH_SIZE]);
