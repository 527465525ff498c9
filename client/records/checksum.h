/* SPDX-License-Identifier: Apache-2.0 */
/* XXH3-64, which finds damage in the store's own files. It is no defence against forgery. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

uint64_t checksum(const void *data, size_t size);

/* For a sector or the superblock, whose last 8 bytes are the checksum of the rest. */
void checksum_seal(void *sector);
bool checksum_holds(const void *sector);
