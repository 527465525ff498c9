/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The changes that turn the tree of a layer's previous checkpoint into the layer's tree now. Knows nothing of
 * the store.
 *
 * It rests on one fact of overlayfs: what an upper directory has once covered of the layers below never shows
 * again. So the two trees can differ only where the upper directory has a name, or a directory that has lost
 * one.
 */
#pragma once

#include "change/pack.h"
#include "checkpoint/stamps.h"

struct delta_sources {
        struct change_set now;      /* the upper directory over the layer's parent */
        struct lower_trees before;  /* the previous checkpoint, or else that parent */
        struct lower_trees own;     /* the first of those, down to where they are the parent's too */
        const struct stamps *known; /* of `before` */
};

struct delta;

/*
 * Finds the changes, on a thread that blocks all signals. `pulse` gets empty writes. Gives -ESTALE in
 * the one case that breaks the rule above: an init file has its first content again, so the
 * parent's file of that name counts again. `sources` must outlive the result.
 */
int delta_find(const struct delta_sources *sources, struct sink *pulse, struct delta **ret);
void delta_freep(struct delta **pointer);

bool delta_is_empty(const struct delta *delta);

/* About what its layer will take. */
uint64_t delta_size(const struct delta *delta);

/* Adds the deletion of a name in the root. */
int delta_add_deletion(struct delta *delta, const char *name);

int delta_pack(struct delta *delta, struct sink *sink, struct pack_report *report);

/* Afterwards: the stamps of the files that the new tree has, for free(). */
int delta_stamps(const struct delta *delta, struct stamp **ret, size_t *ret_n);
