/* SPDX-License-Identifier: Apache-2.0 */
/* An image on its way into or out of a store: its config, its layers' blobs and its tags. */
#pragma once

#include "image/blob.h"
#include "image/platform.h"

struct manifest_layer {
        struct digest diff_id;
        struct blob blob;
        const char *media_type; /* borrowed; NULL where none is stated */
};

struct manifest {
        json_t *document; /* what the borrowed strings point into; may be NULL */
        struct digest digest;
        bool has_digest;

        char *config;
        size_t config_size;
        struct digest config_digest;
        struct platform platform;

        struct manifest_layer *layers; /* the lowest first */
        size_t n_layers;

        char **tags; /* NULL-terminated, or NULL */
        size_t n_tags;

        struct manifest *next; /* the next image of the same archive */
};

/* Frees the images that follow, too. */
void manifest_freep(struct manifest **manifest);
#define _cleanup_manifest_ _cleanup_(manifest_freep)

/* Makes an image of `n_layers` layers with unknown blobs. */
int manifest_new(size_t n_layers, struct manifest **ret);

/* Reads the config, and from it the platform and the layers' DiffIDs. */
int manifest_read_config(struct manifest *manifest, struct origin *origin, const struct blob *config);

/*
 * Reads an OCI or Docker image manifest, and its config. Gives -EMEDIUMTYPE for an artifact that is no
 * image.
 */
int manifest_parse(struct origin *origin, json_t *document, struct manifest **ret);

/* Writes an OCI image manifest. Every layer has a digest, a size and a media type. */
int manifest_format(const struct manifest *manifest, char **ret, struct blob *ret_blob);

/* The position of the lowest layer with the same DiffID as the one at `index`. */
size_t manifest_first_like(const struct manifest *manifest, size_t index);

/* Ignores a tag that the image already has, in any form. */
int manifest_add_tag(struct manifest *manifest, const char *tag);

/* Moves `manifest` to the end of a list, or only its tags if the list has that image. */
int manifest_list_add(struct manifest **list, struct manifest **manifest);
