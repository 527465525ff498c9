/* SPDX-License-Identifier: Apache-2.0 */
/* The labels by which containerd asks for a snapshot's files to appear under other owners. */
#pragma once

#include <lamina.h>

#define LABEL_UID_MAP "containerd.io/snapshot/uidmapping"
#define LABEL_GID_MAP "containerd.io/snapshot/gidmapping"

/*
 * Gives the host's id for root. `text` is INSIDE:OUTSIDE:COUNT, once or more with commas between; NULL maps
 * nothing, and gives 0. Returns -EINVAL for anything else, so that text that passes is safe in a mount
 * option, and -ENOENT if root is not mapped.
 */
int id_map_root(const char *text, uint32_t *ret);
