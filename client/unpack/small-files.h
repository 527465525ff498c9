/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Small files that are in the tree but not yet on the disk. Nearly all the time of a layer of many small
 * files goes to the kernel's work on each, so they are made in batches, by a helper thread and by the caller
 * whenever the helper has enough to do.
 *
 * The helper reads names and parents, which never change, and writes the fingerprints of its files. Drain the
 * queue before anything that needs a file to exist or reads its fingerprint, or that removes a node.
 */
#pragma once

#include "unpack/builder.h"

#define SMALL_FILE_MAX (8 << 10)

struct small_files;

int small_files_new(struct builder *builder, struct small_files **ret);
void small_files_freep(struct small_files **queue);

bool small_files_takes(const struct tar_entry *entry);

/* Makes `node` a file of the tree. Gives the place for its content, to be filled before the next call. */
int small_files_add(struct small_files *queue, struct node *node, const struct tar_entry *entry, char **ret);

int small_files_drain(struct small_files *queue);

/* Whether a call has failed because of an earlier file, which its message names. */
bool small_files_failed(const struct small_files *queue);
