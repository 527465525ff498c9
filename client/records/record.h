/* SPDX-License-Identifier: Apache-2.0 */
/*
 * A record: all that is stored about one layer, image, tag or mount. The segment and the disk hold the same
 * encoding of it, which docs/lamina-store.5.scd specifies.
 */
#pragma once

#include <lamina.h>
#include <stdbool.h>

#include "base/digest.h"
#include "shm/slot.h"

/* Kept in the slot's flags. */
enum record_type {
        RECORD_LAYER = 1,
        RECORD_IMAGE = 2,
        RECORD_TAG = 3,
        RECORD_MOUNT = 4,
};

/* Names collide only within one space, and there only within one keyspace. */
enum name_space {
        SPACE_NONE = 0,
        SPACE_NAME = 'n',  /* of layers and tags */
        SPACE_CHAIN = 'c', /* ChainIDs that Lamina has computed */
        SPACE_IMAGE = 'i', /* config digests */
        SPACE_CLAIM = 'w', /* layers being unpacked; never on disk */
};

#define RECORD_VOLATILE 0x01
#define RECORD_UNSYNCED 0x02
#define RECORD_UNVERIFIED 0x04
#define RECORD_DAMAGED 0x08
#define RECORD_OPAQUE_ROOT 0x10
#define RECORD_HAS_INIT 0x20
#define RECORD_SHARED 0x40          /* an imported layer in the shared form; see content/form.h */
#define RECORD_LASTING 0x80         /* an imported layer whose stack has been handed out as directories */
#define RECORD_SEVERAL_IMAGES 0x100 /* made from a layer that was the top of several images */
#define RECORD_NO_IMAGE 0x200       /* made from an imported layer that was the top of none */
#define RECORD_UNPUSHED 0x1000      /* an image that was committed here, and that no registry has yet */
#define RECORD_IN_REGISTRY 0x2000   /* an image that was pulled or pushed */
#define RECORD_KEEPS 0x4000 /* a tag, or an image, that was named when lamina.keep was set; see keep.h */
#define RECORD_CHECKPOINT                                                                                    \
        0x10000                  /* an imported layer that a checkpoint made, which a later one may merge    \
                                  */
#define RECORD_RESETTING 0x20000 /* an active layer in the middle of a rollback; see content/reset.h */
#define RECORD_MEMORY 0x40000    /* an active layer whose `size_limit` is that of a tmpfs */
#define RECORD_ARRIVING                                                                                      \
        0x100000                /* a committed layer whose files may yet be missing; see content/arriving.h */
#define RECORD_REFUTED 0x200000 /* one of those whose files did not give its DiffID */

struct mount_fields {
        uint64_t flags; /* LAMINA_MOUNT_*, but for LAMINA_MOUNT_PERSIST, which is the pin */
        uint64_t mount_namespace;
        uint64_t device; /* with `inode`, tells this mount's root from whatever else may be at its path */
        uint64_t inode;
        uint64_t variant; /* a hash of the options that belong to the superblock */
        uint64_t in_store;
};

struct bytes {
        const void *data;
        size_t size;
};

/* Decoded, its pointers lead into the encoded form. */
struct record {
        enum name_space space;
        const char *keyspace;
        const char *name;

        uint32_t kind;
        uint32_t depth;
        uint32_t flags;
        slot_id parent; /* a layer's parent, an image's top layer, a tag's image, a mount's layer */
        uint64_t created_usec;

        slot_id source;
        uint64_t updated_usec;
        uint64_t size; /* of a committed layer's files, or of an image's config */
        uint64_t inodes;
        uint64_t
                disk_size; /* that an imported layer takes; 0 until it is measured, see content_disk_size() */
        uint64_t size_limit;
        const struct digest *diff_id;
        struct mount_fields mount;
        const char *path;
        uint64_t for_namespace; /* of a mount, as in struct lamina_mount_info */
        slot_id image;          /* that a layer was created from; no link, so it may be gone */
        slot_id base_image;     /* the same for an imported layer, whose `image` would be taken for its own */
        struct bytes provenance; /* of an image or a tag; see core/provenance.h */
        slot_id checkpoint_of;   /* the layer that an image is a checkpoint of; no link either */
        uint64_t rollbacks;      /* how many a layer has had; for a checkpoint, had had by then */

        struct bytes unknown; /* fields of later releases, which are passed on */
        struct bytes labels;  /* see labels.h */
};

#define KEY_SIZE_MAX (1 + LAMINA_KEYSPACE_MAX + 1 + LAMINA_NAME_MAX + 1)

/* This much after the name holds all of a layer's, image's or tag's record but for its labels. */
#define RECORD_FIELDS_SIZE 160
#define RECORD_START_SIZE (sizeof(struct blob_header) + KEY_SIZE_MAX + RECORD_FIELDS_SIZE)

/* The result is for free(). */
int record_encode(const struct record *record, void **ret, size_t *ret_size);

/*
 * Decodes as much as the first `available` of the blob's `size` bytes hold. Gives -EBADMSG, and sets no
 * message, for anything malformed.
 */
int record_decode(const void *blob, size_t size, size_t available, struct record *ret);

/* Whether its name is a digest of its content, which it keeps when removed so that an import can revive it.
 */
static inline bool record_is_content(const struct record *record)
{
        return record->space == SPACE_CHAIN || record->space == SPACE_IMAGE;
}

static inline slot_id record_base_image(const struct record *record)
{
        return record->image ?: record->base_image;
}

/* The kind that users see. */
static inline uint32_t record_kind(const struct record *record)
{
        return record->flags & RECORD_RESETTING ? LAMINA_KIND_ACTIVE : record->kind;
}
