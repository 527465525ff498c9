/* SPDX-License-Identifier: Apache-2.0 */
/* Images, each a config and a top layer, and the tags that name them. */
#pragma once

#include <lamina/common.h>

LAMINA_BEGIN_DECLS

struct lamina_image_info {
        uint64_t struct_size;
        uint64_t flags;
        uint64_t id;
        uint64_t layer_id; /* the top layer; 0 for an image with no layers */
        uint64_t size;     /* of all its layers, shared or not */
        uint64_t config_size;
        uint64_t created_usec; /* when it entered the store */
        uint64_t used_usec;
        char digest[LAMINA_DIGEST_SIZE]; /* of the config */

        /* What it came as: under the name that was asked for, or else last. Empty for none. */
        char manifest_digest[LAMINA_DIGEST_SIZE];
        char index_digest[LAMINA_DIGEST_SIZE];

        uint64_t checkpoint_of; /* the id of the layer that it is a checkpoint of, which may be gone; or 0 */
};

#define LAMINA_IMAGE_NO_SYNC                                                                                 \
        (UINT64_C(1) << 0) /* leave layers that were imported without a flush as they are */
#define LAMINA_IMAGE_PULLED                                                                                  \
        (UINT64_C(1) << 1) /* as after a pull, spare it until a create or the pull grace's end */

/*
 * Makes an image of `config` and the imported layer `top`, or finds it, and stores its id in `ret_id`, which
 * may be NULL. The config is kept byte for byte and not examined; NULL stands for that of the image that
 * `top` was imported on, or a minimal one. `top` is NULL for an image with no layers. Its layers are flushed
 * first. The image stays until it is removed.
 */
LAMINA_API int lamina_image_create(lamina_store *store, lamina_layer *top, const void *config,
                                   size_t config_size, uint64_t flags, uint64_t *ret_id);

/*
 * Notes that a registry has the image, so that automatic eviction takes it before others and no longer spares
 * it as a commit. lamina_push() does this itself.
 */
LAMINA_API int lamina_image_set_pushed(lamina_store *store, uint64_t id);

/* Describes the image that a tag or a digest names. */
LAMINA_API int lamina_image_stat(lamina_store *store, const char *ref, struct lamina_image_info *info);
LAMINA_API int lamina_image_stat_id(lamina_store *store, uint64_t id, struct lamina_image_info *info);

/* Iterates over the images. Start with `*cursor` at 0. */
LAMINA_API int lamina_image_next(lamina_store *store, uint64_t *cursor, struct lamina_image_info *info);

/* An image's config, with a NUL after it, for free(). `ret_size` may be NULL. */
LAMINA_API int lamina_image_config(lamina_store *store, uint64_t id, char **ret, size_t *ret_size);

/*
 * The config of the image that the layer `id` was made from, even if that has been removed; for an imported
 * layer, of the image whose top it is. -ENODATA if there is none, -ENOTUNIQ if several images qualify, and
 * -ESTALE if the config is lost.
 */
LAMINA_API int lamina_layer_config(lamina_store *store, uint64_t id, char **ret, size_t *ret_size);

#define LAMINA_PLATFORM_SIZE 96

/*
 * Writes the OS/ARCHITECTURE[/VARIANT] that an image's config states, or an empty string. `ret` has room for
 * LAMINA_PLATFORM_SIZE bytes.
 */
LAMINA_API int lamina_image_platform(lamina_store *store, uint64_t id, char *ret);

struct lamina_manifest_options {
        uint64_t struct_size;
        uint64_t flags;
        const void *index; /* the index that led to the manifest, or NULL */
        size_t index_size;
        const char *repository;  /* the REGISTRY/REPOSITORY that it came from, or NULL */
        const char *const *tags; /* to set as names of this manifest; NULL-terminated, or NULL */
};

/* Keeps a manifest that the image `id` came as, byte for byte. A load or a pull does this by itself. */
LAMINA_API int lamina_image_add_manifest(lamina_store *store, uint64_t id, const void *manifest, size_t size,
                                         const struct lamina_manifest_options *options);

/* The manifest or index with that digest, of whichever image, verified. Otherwise as lamina_image_config().
 */
LAMINA_API int lamina_image_manifest(lamina_store *store, const char *digest, char **ret, size_t *ret_size);

/*
 * Makes `name` a tag of the image `ref`. An imported layer stands for the image whose top it is, and gives
 * -ENOTUNIQ if there are several; with none it gets one, of its base image's settings. An existing tag, in
 * any of Docker's spellings, moves atomically, and its old image stays, untagged, until it is removed or
 * pruned.
 */
LAMINA_API int lamina_tag(lamina_store *store, const char *ref, const char *name);

/*
 * The tags of an image, or of all images whose top is a layer: sorted, NULL-terminated, in one allocation
 * for free().
 */
LAMINA_API int lamina_get_tags(lamina_store *store, uint64_t id, char ***ret);

struct lamina_tag_info {
        uint64_t struct_size;
        uint64_t image_id;
        uint64_t layer_id;
        char name[LAMINA_NAME_MAX + 8];
};

/* Iterates over all tags. Start with `*cursor` at 0. */
LAMINA_API int lamina_tag_next(lamina_store *store, uint64_t *cursor, struct lamina_tag_info *info);

LAMINA_END_DECLS
