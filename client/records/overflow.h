/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Records too large for a sector: an LZ4 block in a file of its own. The file's name has the record's
 * checksum, so a new version never overwrites the old, and going back to the old needs no room on the disk.
 */
#pragma once

#include "records/record.h"

int overflow_write(int root_fd, slot_id id, struct bytes blob, bool flush);

/* Gives -EBADMSG, and sets no message, if the file is missing or damaged. */
int overflow_read(int root_fd, slot_id id, uint64_t sum, size_t size, void **ret);

void overflow_remove(int root_fd, slot_id id, struct bytes blob);

/* Removes each file for which `keep` is false. An unfinished file has the sum 0. */
void overflow_prune(int root_fd, bool (*keep)(void *userdata, slot_id id, uint64_t sum), void *userdata);
