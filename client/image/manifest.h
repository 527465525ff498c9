/* SPDX-License-Identifier: Apache-2.0 */
/* An image on its way into or out of a store: its config, its layers' blobs and its tags. */
#pragma once

#include "chunked/format.h"
#include "image/document.h"
#include "image/platform.h"

struct manifest_layer {
        struct digest diff_id;
        struct blob blob;
        const char *media_type; /* borrowed; NULL where none is stated */
        struct chunked_place chunked;
};

/* How a blob holds a layer's tar. */
enum layer_encoding {
        ENCODING_PLAIN,
        ENCODING_GZIP,
        ENCODING_ZSTD,
        ENCODING_UNKNOWN,
};

enum layer_encoding manifest_layer_encoding(const struct manifest_layer *layer);

struct manifest {
        json_t *document;         /* what the borrowed strings point into; may be NULL */
        struct document original; /* the manifest that it came as */
        struct document index;    /* that led to it; of nested ones the outermost */

        char *config;
        size_t config_size;
        struct digest config_digest;
        struct platform platform;

        struct manifest_layer *layers; /* the lowest first */
        size_t n_layers;

        char **tags; /* NULL-terminated, or NULL */
        size_t n_tags;

        struct manifest *next;     /* the next image of the same archive */
        struct manifest *variants; /* a list of this image as other manifests, each with some of its tags */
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

/* Takes over the manifest that a stored image came as, and reads its layers' blobs from it. */
int manifest_adopt_original(struct manifest *manifest, struct document *original);

/* The position of the lowest layer with the same DiffID as the one at `index`. */
size_t manifest_first_like(const struct manifest *manifest, size_t index);

bool manifest_has_tag(const struct manifest *manifest, const char *tag);

/* Ignores a tag that the image already has, in any form. */
int manifest_add_tag(struct manifest *manifest, const char *tag);

/* Moves `manifest` to the end of a list, or if the list has that image, its tags and itself as a variant. */
int manifest_list_add(struct manifest **list, struct manifest **manifest);
