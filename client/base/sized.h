/* SPDX-License-Identifier: Apache-2.0 */
/* Structs that start with their own size, so that the caller's release and ours may differ. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Reads a caller's options, or NULL, into a full-sized struct. Refuses unknown flags and unknown members. */
int options_read(void *options, size_t size, const void *given, uint64_t known_flags);

int flags_check(uint64_t flags, uint64_t known_flags);

/* Copies a full-sized result to as much of the caller's struct as it has, and zeroes what we do not know. */
int result_write(void *given, const void *result, size_t size);
