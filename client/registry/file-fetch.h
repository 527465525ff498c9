/* SPDX-License-Identifier: Apache-2.0 */
/* Fetching the table and single files of a zstd:chunked layer. */
#pragma once

#include "chunked/contents.h"
#include "registry/ranges.h"

/* As chunked_contents_read(), with one request. */
int file_fetch_contents(struct ranged_blob *blob, const struct chunked_place *place,
                        struct observer *observer, struct chunked_contents **ret);

/* For one thread at a time. */
struct file_fetch;

/* For the files with these indexes, which ascend. Contacts nobody yet. `blob` and `files` must outlive it. */
int file_fetch_new(struct ranged_blob *blob, const struct chunked_file *files, const size_t *indexes,
                   size_t n_indexes, struct file_fetch **ret);
void file_fetch_freep(struct file_fetch **fetch);

/*
 * Reads the current file, as from a `struct source`, and never more than its size. Returns 0 at its end only
 * if its size and digest were right, else -EBADMSG: until then, nothing that was read may be used. The read
 * after a 0 begins the next file. After any failure but -EAGAIN, it can only be freed.
 */
ssize_t file_fetch_read(struct file_fetch *fetch, void *buffer, size_t size);
