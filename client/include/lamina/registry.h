/* SPDX-License-Identifier: Apache-2.0 */
/* Pulling images from an OCI registry, and pushing them to one. */
#pragma once

#include <lamina/common.h>
#include <lamina/transfer.h>

LAMINA_BEGIN_DECLS

#define LAMINA_REGISTRY_PLAIN_HTTP (UINT64_C(1) << 0) /* speak HTTP, not HTTPS; never to Docker Hub */
#define LAMINA_REGISTRY_NO_CONFIG (UINT64_C(1) << 1)  /* ignore the user's logins, keys and mirrors */

/* How to reach a registry. */
struct lamina_registry_options {
        uint64_t struct_size;
        uint64_t flags;
        const char *username; /* with `password`, instead of the logins in files and credential helpers */
        const char *password;
        const char *auth_file; /* in the format of Docker's config.json; NULL is the usual files */
        const char *ca_file;   /* PEM certificates to trust beside the system's */

        /*
         * Tried in order before the registry, for pulls: "[REGISTRY=]URL" each, NULL-terminated. NULL is the
         * comma-separated list in $LAMINA_MIRRORS.
         */
        const char *const *mirrors;
        uint64_t attempts;     /* for each request, the first included; 0 is 6 */
        uint64_t timeout_usec; /* how long a connection may stay silent; 0 is 30 s */
};

#define LAMINA_PULL_NO_SYNC (UINT64_C(1) << 0)       /* as LAMINA_IMPORT_NO_SYNC */
#define LAMINA_PULL_SQUASH_OWNERS (UINT64_C(1) << 1) /* as LAMINA_IMPORT_SQUASH_OWNERS */
#define LAMINA_PULL_EPHEMERAL (UINT64_C(1) << 2)     /* no image or tag: only the handle keeps new layers */
#define LAMINA_PULL_DIRECTORIES (UINT64_C(1) << 3)   /* as LAMINA_IMPORT_DIRECTORIES */
#define LAMINA_PULL_WHOLE (UINT64_C(1) << 4) /* download all of a zstd:chunked layer, not just new files */

struct lamina_pull_options {
        uint64_t struct_size;
        uint64_t flags;
        const struct lamina_registry_options *registry; /* may be NULL */
        const char *tag;                                /* one more tag, beside the image's full name */
        const char *platform;              /* OS/ARCHITECTURE[/VARIANT]; NULL is this machine's */
        const struct lamina_label *labels; /* for the image */
        size_t n_labels;
        uint64_t max_size; /* -EFBIG past this many unpacked bytes; 0 for no limit */
        uint64_t jobs;     /* layers to download at once; 0 is the default */
        lamina_loaded_fn loaded;
        lamina_progress_fn progress;
        lamina_warning_fn warning;
        void *userdata;
};

/*
 * Pulls `image`, which is [REGISTRY/]REPOSITORY[:TAG][@DIGEST], and tags it with its full name. Downloads
 * only the layers that the store lacks. `ret`, which may be NULL, gets a handle of the top layer, or NULL for
 * an image with no layers. Among the errors are -ENOENT, -EACCES for refused credentials, -EBADMSG for a
 * wrong digest, -EKEYREJECTED for a certificate that is not trusted, and -EREMOTEIO for a registry's other
 * refusals.
 */
LAMINA_API int lamina_pull(lamina_store *store, const char *image, const struct lamina_pull_options *options,
                           lamina_layer **ret);

/* With one of these, every blob is compressed that way. Without, a layer stays as it came, or gets gzip. */
#define LAMINA_PUSH_ZSTD (UINT64_C(1) << 0)
#define LAMINA_PUSH_GZIP (UINT64_C(1) << 1)
#define LAMINA_PUSH_ZSTD_CHUNKED (UINT64_C(1) << 2) /* zstd, with a table for pulling single files */

struct lamina_push_options {
        uint64_t struct_size;
        uint64_t flags;
        const struct lamina_registry_options *registry; /* may be NULL */
        uint64_t jobs;                                  /* layers to upload at once; 0 is the default */
        lamina_progress_fn progress;
        lamina_warning_fn warning;
        void *userdata;
};

/*
 * Pushes the image or imported layer `ref` as `image`; NULL stands for the tag that `ref` names. Uploads only
 * the blobs that the registry lacks. `ret_digest`, which may be NULL, has room for LAMINA_DIGEST_SIZE bytes
 * and gets the manifest's digest. If that is not the one that the image came with, a warning says so. A
 * digest in `image` is a condition: the push fails unless it can keep that one.
 */
LAMINA_API int lamina_push(lamina_store *store, const char *ref, const char *image,
                           const struct lamina_push_options *options, char *ret_digest);

/* Pushes the NULL-terminated `refs`, each for another platform, and an index of them as `image`. */
LAMINA_API int lamina_push_index(lamina_store *store, const char *const *refs, const char *image,
                                 const struct lamina_push_options *options, char *ret_digest);

LAMINA_END_DECLS
