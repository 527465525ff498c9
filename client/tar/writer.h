/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Writing a tar: ustar, with a PAX header for whatever does not fit. The bytes depend on the entries alone.
 * For each entry write its header, its content and its padding; then the end.
 *
 * A library's output may change with its release, and a commit's digest would change with it.
 */
#pragma once

#include "base/stream.h"
#include "tar/tar.h"

int tar_write_header(struct sink *sink, const struct tar_entry *entry);

/* Follows `size` bytes of content. */
int tar_write_padding(struct sink *sink, uint64_t size);

/* All three steps, for content that is in memory. */
int tar_write_entry(struct sink *sink, const struct tar_entry *entry, const void *content);

int tar_write_end(struct sink *sink);
