/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Trees that one number describes. Bit N stands for the file /file-N, whose content follows from N. So many
 * layers have equal files, and whoever reads a tree can tell whether it is the one that was promised.
 */
#pragma once

#include "rig/world.h"

#define N_SET_FILES 12

typedef uint16_t file_set;

/* Imports a layer with these files, as the image `tag`. `parent` may be NULL. */
void file_set_import(lamina_store *store, file_set files, const char *parent, const char *tag);

/* Reads every file of the set that a mount shows. Each must be whole. */
file_set file_set_read(lamina_mountpoint *mountpoint);

/* The same, in a mount of its own. Returns what the library gave. */
int file_set_of(lamina_layer *layer, file_set *ret);

/* Makes or deletes one file of a writable layer, in one flushed step. */
void file_set_change(lamina_layer *layer, unsigned number, bool present);
