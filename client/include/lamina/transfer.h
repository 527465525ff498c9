/* SPDX-License-Identifier: Apache-2.0 */
/* Importing and exporting whole images, as OCI layouts and docker archives. */
#pragma once

#include <lamina/common.h>

LAMINA_BEGIN_DECLS

/* One result of a load or a pull. Strings are empty where they do not apply, and live until the callback
 * ends. */
struct lamina_loaded {
        uint64_t struct_size;
        uint64_t image_id;           /* 0 for a layer tar without a tag */
        uint64_t layer_id;           /* the top layer; 0 for an image with no layers */
        const char *chain_id;        /* of the top layer */
        const char *digest;          /* of the image, that is, of its config */
        const char *manifest_digest; /* of the manifest that it came with */
        const char *const *tags;     /* those that this call set, NULL-terminated */
        const char *index_digest;    /* of the index that led to that manifest */
        const char *platform;        /* as from lamina_image_platform() */
        uint64_t downloaded_bytes;   /* these two as in struct lamina_progress */
        uint64_t spared_bytes;
};

/* Called on the caller's thread once nothing can fail any more, while the top layer is still held. */
typedef void (*lamina_loaded_fn)(void *userdata, const struct lamina_loaded *loaded);

#define LAMINA_LOAD_NO_SYNC (UINT64_C(1) << 0)       /* as LAMINA_IMPORT_NO_SYNC */
#define LAMINA_LOAD_SQUASH_OWNERS (UINT64_C(1) << 1) /* as LAMINA_IMPORT_SQUASH_OWNERS */
#define LAMINA_LOAD_AS_LAYER (UINT64_C(1) << 2)      /* the input is a layer tar, whatever it holds */
#define LAMINA_LOAD_AS_IMAGE (UINT64_C(1) << 3) /* the input is an image archive, whatever else it holds */
#define LAMINA_LOAD_FOLLOW_LINKS (UINT64_C(1) << 4) /* a directory's symlinks may lead out of it */

struct lamina_load_options {
        uint64_t struct_size;
        uint64_t flags;
        const char *parent;                /* for a layer tar only: a ref of an imported layer */
        const char *tag;                   /* one more tag; -EINVAL if there are several images */
        const char *image;                 /* load only the image that has this name in the archive */
        const char *platform;              /* OS/ARCHITECTURE[/VARIANT]; NULL is this machine's */
        const struct lamina_label *labels; /* for each image, and for the layer of a layer tar */
        size_t n_labels;
        uint64_t max_size; /* -EFBIG past this many unpacked bytes in one image; 0 for no limit */
        uint64_t jobs;     /* layers to unpack at once; 0 is the default */
        lamina_loaded_fn loaded;
        lamina_progress_fn progress;
        lamina_warning_fn warning;
        void *userdata;
};

/*
 * Imports what `fd` holds, told by its content: an OCI layout, a docker archive or a layer tar. `fd` is a
 * file or a pipe, plain or compressed, or a directory. On failure the store is as it was.
 *
 * The files in a directory are opened with the caller's privileges, so a service should refuse directories.
 */
LAMINA_API int lamina_load(lamina_store *store, int fd, const struct lamina_load_options *options);

#define LAMINA_SAVE_DOCKER (UINT64_C(1) << 0) /* add the manifest.json that `docker load` reads */
#define LAMINA_SAVE_LAYER                                                                                    \
        (UINT64_C(1) << 1)                  /* no archive: one ref's tar, as lamina_export_layer() has it    \
                                             */
#define LAMINA_SAVE_GZIP (UINT64_C(1) << 2) /* compress all that is written, with one of these two */
#define LAMINA_SAVE_ZSTD (UINT64_C(1) << 3)

struct lamina_save_options {
        uint64_t struct_size;
        uint64_t flags;
        lamina_progress_fn progress;
        lamina_warning_fn warning;
        void *userdata;
};

/*
 * Writes the images that the NULL-terminated `refs` name to `fd`, as a tar of an OCI layout. An imported
 * layer stands for the image that lamina_tag() would name. The same images always give the same bytes.
 */
LAMINA_API int lamina_save(lamina_store *store, const char *const *refs, int fd,
                           const struct lamina_save_options *options);

LAMINA_END_DECLS
