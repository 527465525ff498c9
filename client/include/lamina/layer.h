/* SPDX-License-Identifier: Apache-2.0 */
/* Creating, finding, labelling and removing layers. */
#pragma once

#include <lamina/common.h>

LAMINA_BEGIN_DECLS

enum lamina_kind {
        LAMINA_KIND_COMMITTED = 1, /* read-only; may be a parent */
        LAMINA_KIND_ACTIVE = 2,    /* writable */
        LAMINA_KIND_VIEW = 3,      /* a read-only mount of its parent */
};

/* "committed", "active" or "view"; NULL for any other value. */
LAMINA_API const char *lamina_kind_name(uint32_t kind);

#define LAMINA_CREATE_VOLATILE (UINT64_C(1) << 0)  /* never flushed, gone after a reboot */
#define LAMINA_CREATE_EPHEMERAL (UINT64_C(1) << 1) /* no pin: goes with its last handle or mount */
#define LAMINA_CREATE_VIEW (UINT64_C(1) << 2)      /* a view instead of an active layer */

/*
 * Volatile, with its changes in a tmpfs of `size_limit` bytes, or of 1 GiB. The tmpfs is mounted in the
 * caller's mount namespace. The layer can be mounted only where that shows, and loses its files if the
 * namespace ends.
 */
#define LAMINA_CREATE_MEMORY (UINT64_C(1) << 3)

/* A file of the init layer, which lies between an active layer and its parent, and is in no diff. */
struct lamina_init_file {
        const char *path; /* inside the tree, whose symlinks it follows; missing directories are made */
        uint64_t mode; /* S_IFREG, S_IFDIR or S_IFLNK, and permission bits; a bare S_IFDIR keeps the image's,
                          or 0755 */
        const void *data; /* a file's content or a link's target */
        size_t size;
};

struct lamina_create_options {
        uint64_t struct_size;
        uint64_t flags;
        const struct lamina_label *labels;
        size_t n_labels;
        uint64_t parent_id;  /* the parent, where the `parent` argument is NULL */
        uint64_t size_limit; /* a hard limit in bytes on what may be written; 0 for none */
        const struct lamina_init_file *init_files;
        size_t n_init_files;
};

/* Creates a writable layer on the committed layer `parent`. `parent` and `ret` may be NULL. */
LAMINA_API int lamina_create(lamina_store *store, const char *name, const char *parent,
                             const struct lamina_create_options *options, lamina_layer **ret);

/*
 * Takes a handle. A ref is, in this order: an exact name or tag; a ChainID or an image digest; a tag in
 * another of Docker's spellings; REPOSITORY@DIGEST of what an image came as; an unambiguous prefix, of 12
 * digits or more, of a ChainID. An image stands for its top layer. The _id form reaches every keyspace.
 */
LAMINA_API int lamina_get(lamina_store *store, const char *ref, lamina_layer **ret);
LAMINA_API int lamina_get_id(lamina_store *store, uint64_t id, lamina_layer **ret);

/* Frees the handle whatever the result, and deletes the layer if nothing else keeps it. Accepts NULL. */
LAMINA_API int lamina_release(lamina_layer *layer);

LAMINA_API uint64_t lamina_layer_id(const lamina_layer *layer);
LAMINA_API const char *lamina_layer_chain_id(const lamina_layer *layer); /* NULL where it has none */

#define LAMINA_INFO_PINNED (UINT64_C(1) << 0)     /* stays until it is removed */
#define LAMINA_INFO_VOLATILE (UINT64_C(1) << 1)   /* gone after a reboot */
#define LAMINA_INFO_REMOVED (UINT64_C(1) << 2)    /* no ref finds it; a holder or a child still keeps it */
#define LAMINA_INFO_UNSYNCED (UINT64_C(1) << 3)   /* imported without a flush */
#define LAMINA_INFO_UNVERIFIED (UINT64_C(1) << 4) /* unsynced at a reboot; verified at its next use */
#define LAMINA_INFO_DAMAGED (UINT64_C(1) << 5)    /* cannot be used until it is repaired */
#define LAMINA_INFO_SHARED (UINT64_C(1) << 6)     /* has LAMINA_FORM_SHARED */
#define LAMINA_INFO_MEMORY (UINT64_C(1) << 12)    /* created with LAMINA_CREATE_MEMORY */

/*
 * A layer with a size limit has lost writes that had succeeded, because the store's disk was full or failed.
 * An unmount finds that out. Commits, checkpoints and exports give -EIO until the layer has been unmounted
 * everywhere and mounted again, or is rolled back.
 */
#define LAMINA_INFO_LOST_WRITES (UINT64_C(1) << 13)

struct lamina_info {
        uint64_t struct_size;
        uint64_t flags;
        uint64_t id;           /* never 0, never reused, and shared by no image or mount */
        uint64_t parent_id;    /* 0 for none */
        uint64_t image_id;     /* the image that the ref named, or that the layer was created from */
        uint64_t source_id;    /* the layer whose files this one uses, if not its own */
        uint64_t size;         /* bytes in a committed layer's own files; see lamina_usage() for others */
        uint64_t inodes;       /* likewise */
        uint64_t size_limit;   /* 0 for none */
        uint64_t created_usec; /* times count from the Unix epoch */
        uint64_t updated_usec;
        uint64_t used_usec; /* the last import, tag, mount, or create on top of it */
        uint32_t kind;
        uint32_t depth; /* 1 for a layer with no parent */
        uint32_t n_handles;
        uint32_t n_mounts;
        char chain_id[LAMINA_DIGEST_SIZE]; /* strings are empty where they do not apply */
        char diff_id[LAMINA_DIGEST_SIZE];
        char keyspace[LAMINA_KEYSPACE_MAX + 1];
        char name[LAMINA_NAME_MAX + 8]; /* an imported layer's name is its ChainID */

        /*
         * The disk that a committed layer takes, with the files that others share. 0 for one that release 1.0
         * imported, until lamina_store_space() has measured it, and for one that is being streamed.
         */
        uint64_t disk_size;
};

/* Describes a layer, with no lock and no system call. The _id form also finds removed layers still kept. */
LAMINA_API int lamina_stat(lamina_store *store, const char *ref, struct lamina_info *info);
LAMINA_API int lamina_stat_id(lamina_store *store, uint64_t id, struct lamina_info *info);

#define LAMINA_LIST_ALL_KEYSPACES (UINT64_C(1) << 0)
#define LAMINA_LIST_REMOVED (UINT64_C(1) << 1) /* also those with LAMINA_INFO_REMOVED */

/*
 * Iterates over the layers, in no particular order. Start with `*cursor` at 0. A layer that exists
 * throughout is seen exactly once, and a cursor stays valid across calls and processes.
 */
LAMINA_API int lamina_layer_next(lamina_store *store, uint64_t flags, uint64_t *cursor,
                                 struct lamina_info *info);

/* The labels of a layer or an image, sorted by key, in one allocation for free(). */
LAMINA_API int lamina_get_labels(lamina_store *store, uint64_t id, struct lamina_label **ret, size_t *ret_n);

#define LAMINA_LABELS_REPLACE (UINT64_C(1) << 0) /* drop all labels that are not given */

/* Changes labels in one atomic step. A NULL value deletes its key. */
LAMINA_API int lamina_set_labels(lamina_store *store, uint64_t id, const struct lamina_label *labels,
                                 size_t n_labels, uint64_t flags);

/*
 * The same two by ref. A tag or a digest stands for its image, and also shows and deletes the labels of its
 * top layer; a ChainID those of the untagged images on it. lamina.keep goes along when the tag that it was
 * given to moves.
 */
LAMINA_API int lamina_get_labels_ref(lamina_store *store, const char *ref, struct lamina_label **ret,
                                     size_t *ret_n);
LAMINA_API int lamina_set_labels_ref(lamina_store *store, const char *ref, const struct lamina_label *labels,
                                     size_t n_labels, uint64_t flags);

#define LAMINA_REMOVE_FORCE (UINT64_C(1) << 0)     /* detach its mounts; drop the tags that name it */
#define LAMINA_REMOVE_CHILDLESS (UINT64_C(1) << 1) /* -ENOTEMPTY if it has children */
#define LAMINA_REMOVE_UNUSED (UINT64_C(1) << 2)    /* -EBUSY if it has a child, a handle or a mount */
#define LAMINA_REMOVE_DEFER (UINT64_C(1) << 3)     /* delete even a small tree in the background */

struct lamina_remove_options {
        uint64_t struct_size;
        uint64_t flags;
        uint64_t id; /* -ESTALE unless the ref names this layer or image; with a NULL ref, what to remove */
};

/*
 * Frees the name at once. Holders of a handle, and children, keep a working layer, and the last to let go
 * deletes it. A mounted layer gives -EBUSY. Removing a tag drops it, and with its last tag the image goes;
 * layers that other images or children need stay.
 */
LAMINA_API int lamina_remove(lamina_store *store, const char *ref,
                             const struct lamina_remove_options *options);

LAMINA_END_DECLS
