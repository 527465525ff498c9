/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Small files that are in the tree but not yet on the disk. Nearly all the time of a layer of many small
 * files goes to the kernel's work on each, so they are made in batches, by a helper thread and by the caller
 * whenever the helper has enough to do.
 *
 * The helper reads names and parents, which never change, and writes the fingerprints of its files. Drain the
 * backlog before anything that needs a file to exist or reads its fingerprint, or that removes a node.
 */
#pragma once

#include "archive/builder.h"

#define BACKLOG_FILE_MAX (8 << 10)

struct backlog;

int backlog_new(struct builder *builder, struct backlog **ret);
void backlog_freep(struct backlog **backlog);

bool backlog_takes(const struct tar_entry *entry);

/* Makes `node` a file of the tree. Gives the place for its content, to be filled before the next call. */
int backlog_add(struct backlog *backlog, struct node *node, const struct tar_entry *entry, char **ret);

int backlog_drain(struct backlog *backlog);

/* Whether a call has failed because of an earlier file, which its message names. */
bool backlog_failed(const struct backlog *backlog);
