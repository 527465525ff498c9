/* SPDX-License-Identifier: Apache-2.0 */
/* The files that make up an image, and reading them, verified, from an archive or a registry. */
#pragma once

#include "base/digest.h"
#include "base/json.h"
#include "base/observer.h"
#include "base/stream.h"

#define MEDIA_OCI_INDEX "application/vnd.oci.image.index.v1+json"
#define MEDIA_OCI_MANIFEST "application/vnd.oci.image.manifest.v1+json"
#define MEDIA_OCI_CONFIG "application/vnd.oci.image.config.v1+json"
#define MEDIA_OCI_LAYER "application/vnd.oci.image.layer.v1.tar"
#define MEDIA_DOCKER_INDEX "application/vnd.docker.distribution.manifest.list.v2+json"
#define MEDIA_DOCKER_MANIFEST "application/vnd.docker.distribution.manifest.v2+json"
#define MEDIA_DOCKER_CONFIG "application/vnd.docker.container.image.v1+json"
#define MEDIA_DOCKER_LAYER "application/vnd.docker.image.rootfs.diff.tar"

#define BLOB_SIZE_UNKNOWN UINT64_MAX
#define BLOB_DIRECTORY "blobs/sha256/"
#define BLOB_PATH_SIZE (sizeof(BLOB_DIRECTORY) + 64)

enum blob_kind {
        BLOB_MANIFEST, /* or an index */
        BLOB_CONFIG,
        BLOB_LAYER,
};

/* At least one of the digest and the path is known. */
struct blob {
        enum blob_kind kind;
        bool has_digest;
        bool digest_checked_later; /* by whoever reads it, so hashing it here would be for the second time */
        struct digest digest;
        uint64_t size;
        const char *path; /* in an archive, where it does not follow from the digest; borrowed */
};

/* Reads an OCI descriptor, or makes one. The latter gives NULL when memory runs out. */
int blob_from_descriptor(const json_t *descriptor, enum blob_kind kind, struct blob *ret);
json_t *blob_to_descriptor(const struct blob *blob, const char *media_type);

/* Where an OCI layout keeps a blob. */
char *blob_path_format(const struct digest *digest, char buffer[static BLOB_PATH_SIZE]);

/* What messages call a blob, valid to the end of the enclosing block. */
#define BLOB_NAME(blob) ((blob)->path ? (blob)->path : DIGEST_TEXT(&(blob)->digest))

struct blob_reader {
        struct source source;
        uint64_t size;   /* or BLOB_SIZE_UNKNOWN */
        uint64_t spared; /* once it has ended: the bytes of the blob that it did without */
        void (*free)(struct blob_reader *reader);
};

void blob_reader_freep(struct blob_reader **reader);

struct manifest_layer;

/* Where blobs come from. Any thread may call it. */
struct origin {
        /* Gives -ENOENT for a blob that is missing. */
        int (*open)(struct origin *origin, const struct blob *blob, struct blob_reader **ret);

        /*
         * Returns 1 with what claims to be the layer's tar, made with only a part of its blob, or 0 if the
         * whole blob is the better way. May be NULL.
         */
        int (*open_partial)(struct origin *origin, const struct manifest_layer *layer,
                            struct blob_reader **ret);

        /* Is told that such a tar was not the layer's, before the whole blob is tried. May be NULL. */
        void (*partial_refuted)(struct origin *origin);

        /* Is told that it was. May be NULL. */
        void (*partial_confirmed)(struct origin *origin, const struct manifest_layer *layer);

        /* A partial pull can go on later, so only bad content or a lack of ranges calls for the whole blob.
         */
        bool resumes_partial;

        /* Is told that all layers are in the store, and may still drop tags of its images. May be NULL. */
        void (*before_tags)(struct origin *origin);

        /* Whether a blob is there. NULL for an origin where asking costs a round trip. */
        bool (*has)(struct origin *origin, const struct blob *blob);

        const char *step; /* what progress calls reading a layer from here */
        struct observer *observer;
};

/* Opens a blob whose source fails, in place of ending, unless the size and the digest were right. */
int blob_open(struct origin *origin, const struct blob *blob, struct blob_reader **ret);

/* Reads a whole blob, and puts a NUL after it. -EFBIG past the limit for its kind. */
int blob_read_whole(struct origin *origin, const struct blob *blob, char **ret, size_t *ret_size);
int blob_read_json(struct origin *origin, const struct blob *blob, json_t **ret);

/* Reads all of a source in the same way. */
int source_read_whole(struct source *source, size_t max_size, struct observer *observer, char **ret,
                      size_t *ret_size);
