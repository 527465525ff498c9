/* SPDX-License-Identifier: Apache-2.0 */
/* Finding the image for a platform below an index. */
#pragma once

#include "image/manifest.h"

struct chooser {
        struct origin *origin;
        struct platform wanted;
        bool strict; /* the platform was asked for, so no other will do */
        size_t n_visited;
};

/* `platform` is the user's text, or NULL. */
int chooser_init(struct chooser *chooser, struct origin *origin, const char *platform);

/*
 * Chooses one image among an array of descriptors, which may name further indexes. Gives -ENOEXEC if none is
 * for the platform, and -EMEDIUMTYPE if none is an image at all.
 */
int chooser_pick(struct chooser *chooser, const json_t *descriptors, struct manifest **ret);

/* Finds the image at or below `root`, a manifest or an index, which the image takes over. */
int chooser_resolve(struct chooser *chooser, struct document *root, struct manifest **ret);

/* Judges an image that had no rivals. If it is for another platform: -ENOEXEC when strict, else a warning. */
int chooser_accept(const struct chooser *chooser, const struct manifest *manifest);

/* Whether an entry of an index may be an image or an index, and not an attestation or the like. */
bool descriptor_may_lead_to_image(const json_t *descriptor);
