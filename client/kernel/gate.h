/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The gate: a FUSE filesystem without files, at which overlayfs waits for a data file that has yet to come.
 * overlayfs looks for a stub's data in each data-only layer in turn, and gives the last one's error:
 *
 *      data    has all files that are there, which so never depend on the gate
 *      fetch   gets the file, and then answers that it has none
 *      late    has the files that came this way; overlayfs would not take `data` twice
 *      fail    answers EIO, so that a file that cannot be had does not look absent
 *
 * No byte of a file passes through it. If its process dies, a missing file gives an error, and all others go
 * on working. libfuse would not do: it cannot keep its device out of the program's descriptors.
 */
#pragma once

#include <stdint.h>

#define GATE_PATH_SIZE 80

/* Makes /LAYER/NUMBER appear in `late`, or fails. Several threads call it at once. */
typedef int (*gate_fetch_fn)(void *userdata, uint64_t layer, uint64_t number);

struct gate;

/* Gives -EOPNOTSUPP where FUSE cannot be used. Overlays on it must be made in the caller's mount namespace.
 */
int gate_start(gate_fetch_fn fetch, void *userdata, struct gate **ret);

/* Waits for the calls of `fetch` that are under way. */
void gate_freep(struct gate **pointer);

/* The path of "fetch" or of "fail". */
char *gate_path(const struct gate *gate, const char *member, char buffer[static GATE_PATH_SIZE]);
