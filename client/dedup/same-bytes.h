/* SPDX-License-Identifier: Apache-2.0 */
/* Comparing with a donor, byte for byte. What cannot be read differs. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Whether it is a regular file of this size. */
bool same_size(int fd, uint64_t size);

bool same_bytes(int fd, uint64_t offset, const void *bytes, size_t size);

/* The first `size` bytes of two files. Holes that both have cost no time. */
bool same_files(int fd, int other_fd, uint64_t size);
