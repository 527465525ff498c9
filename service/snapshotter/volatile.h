/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Snapshots that are mounted with overlayfs's "volatile". Their layers are not LAMINA_CREATE_VOLATILE, since
 * containerd may commit any snapshot, and expects each to exist until it removes it.
 *
 * Such a mount leaves a marker in the work directory that refuses the next one, in case the machine went
 * down between them. Within one boot that would only keep a container from being started again, so we stamp
 * the directory with the boot's id, and clear the marker for as long as the stamp holds.
 *
 * Both functions return whether to mount with "volatile". If they fail, an ordinary mount is always safe.
 */
#pragma once

#include <stdbool.h>

/* For a new snapshot. */
bool volatile_begin(const char *work);

/* Before any later mount of any snapshot. */
bool volatile_renew(const char *work);
