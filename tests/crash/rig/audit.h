/* SPDX-License-Identifier: Apache-2.0 */
/* Judging a store. */
#pragma once

#include "rig/world.h"

#define STATE_SIZE 1024

/*
 * Describes all that a user can see, as sorted words:
 *
 *      web(base,notes)#a3      a named layer, the files that its mount shows, its label's first byte and size
 *      web!(base)              the same, committed
 *      +(base)  app=(base)     an imported layer that exports whole; a tag, or `=` alone an untagged image
 *      %5                      the setting min-free-inodes
 *      ~tmp(base)  ~web@       what a reboot ends: a volatile layer, a lasting mount
 *
 * A file that is not whole has a ? after it. The image "base" and layers named "filler..." are left out.
 */
void describe_store(lamina_store *store, char state[static STATE_SIZE]);

/* The files at the root of a layer's mount, as above. */
void describe_files(lamina_store *store, uint64_t id, char files[static 128]);

/* Cleans up after the dead. Then nothing may be half done, held or locked. */
void require_settled(lamina_store *store);

/* While others work on: returns once all that had died before are cleaned up after, by whomever. */
void await_heirs(const struct world *world);

/* A deep check must find nothing. */
void require_sound(lamina_store *store);

/* Checks with `flags`, and may find only problems whose message matches the fnmatch() pattern `tolerated`.
 * Returns how many. */
uint64_t find_only(lamina_store *store, uint64_t flags, const char *tolerated);

/* Removes everything. Then the disk, the segment and the mount table must be as those of a new store. */
void require_nothing_leaked(struct world *world);
