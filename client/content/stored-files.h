/* SPDX-License-Identifier: Apache-2.0 */
/* Finding content among the store's data files by its SHA-256. Only the first of these sets a message. */
#pragma once

#include "core/store.h"

/* Knows the layers that there were when it was made. Threads that share their descriptors may share it. */
struct stored_files;

/* Gives NULL for a store that has no data files. */
int stored_files_new(const lamina_store *store, struct stored_files **ret);
void stored_files_freep(struct stored_files **files);

/* From now on, reading a file ends as soon as `*stopped` is set, and finds nothing. */
void stored_files_stop_on(struct stored_files *files, const atomic_bool *stopped);

/* Whether the donor index leads to a file. Reads none, so it is only a hint. */
bool stored_files_may_have(const struct stored_files *files, const struct digest *digest);

/* Returns a descriptor of a data file that has just been read and found to have this content, or -ENOENT. */
int stored_files_open(const struct stored_files *files, const struct digest *digest, uint64_t size);
