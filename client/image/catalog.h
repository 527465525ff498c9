/* SPDX-License-Identifier: Apache-2.0 */
/* Which images an archive holds, and under which names. */
#pragma once

#include "base/error.h"
#include "image/bundle.h"
#include "image/choose-platform.h"

#define ANNOTATION_NAME "org.opencontainers.image.ref.name"
#define ANNOTATION_FULL_NAME "io.containerd.image.name"

struct catalog {
        struct bundle *bundle;
        struct chooser chooser;
        const char *only; /* the one name that is wanted, or NULL */
        struct manifest *images;
        int skipped; /* why an image was passed over, in case all are */
        struct saved_error skipped_error;
};

/* Gives at least one image. `platform` and `only` may be NULL. */
int catalog_read(struct bundle *bundle, const char *platform, const char *only, struct manifest **ret);

/* The two formats. Each adds to `images`. */
int catalog_read_index(struct catalog *catalog, const json_t *index);
int catalog_read_docker(struct catalog *catalog, const json_t *entries);

/* Gives the images of an index the RepoTags that a manifest.json beside it has for them. */
int catalog_adopt_docker_tags(struct catalog *catalog, const json_t *entries);

/* Takes a name from the archive. One that cannot be a tag is left out with a warning. */
int catalog_add_tag(const struct catalog *catalog, struct manifest *image, const char *name);

/* Returns 0 for a failure that only means "not this one", else `result`. */
int catalog_skip(struct catalog *catalog, int result);
