/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The store's files, as docs/lamina-store.5.scd specifies them. Numbers are little-endian.
 *
 * The table has a sector for each slot, twice: eight sectors fill a 4 KiB block, and the next block mirrors
 * it. The superblock takes the place of slot 0. After each group of 256 slots come a block of their
 * tombstones and its mirror: removals come in any order, and a flush takes longer for each block that they
 * touch.
 */
#pragma once

#include <assert.h>
#include <stdint.h>

#define STORE_LOCK "lock"
#define STORE_TABLE "records"
#define STORE_OVERFLOW "overflow"
#define STORE_LAYERS "layers"
#define STORE_EMPTY "empty" /* the lowest layer of a mount that would have too few */
#define STORE_LAST_USE "last-use"
#define STORE_SETTINGS "settings"
#define STORE_DATA "data"     /* the shared layers' files, as ID/N */
#define STORE_DONORS "donors" /* the index that finds those by their content */
#define DONORS_BID ".bid"     /* ends the name of a run that is not yet part of it */
#define STORE_LOST_AND_FOUND "lost+found"

/* As paths from layers/. */
#define EMPTY_TREE_PATH "../" STORE_EMPTY
#define DATA_TREE_PATH "../" STORE_DATA

/* The members of an entry's directory in layers/. */
#define LAYER_TREE "fs"             /* a layer's own files; an active layer's upper directory */
#define LAYER_WORK "work"           /* overlayfs's, for an active layer. Made last, so it vouches for `fs`. */
#define LAYER_INIT "init"           /* an active layer's init layer */
#define LAYER_VOLUME "volume"       /* the filesystem that holds `fs` and `work` under a size limit */
#define LAYER_STAMPS "stamps"       /* what an active layer's last checkpoint saw */
#define LAYER_REASSEMBLY "tar"      /* an imported layer's reassembly record */
#define LAYER_DISPLACED "displaced" /* content that this needs, but a later entry replaced */
#define LAYER_SHARED "shared"       /* an imported layer in the shared form */
#define LAYER_DISCARDED "discarded" /* a form that it has no more, while that is being deleted */
#define LAYER_SPARE_RECORD "record" /* a spare copy of an imported layer's record */
#define LAYER_HINTS "blobs"         /* the blobs that it has travelled as */
#define LAYER_MOUNT "mnt"           /* starts the name of each place where it is mounted inside the store */
#define LAYER_SCRATCH LAYER_MOUNT "-new"   /* an old kernel's overlay, for a moment */
#define LAYER_MEMORY LAYER_MOUNT "-memory" /* the tmpfs with `fs` and `work` of a layer in memory */
#define LAYER_STAGED_LAYERS LAYER_MOUNT "-layers"
#define LAYER_STAGED_VOLUME LAYER_MOUNT "-volume"
#define IMAGE_CONFIG "config"
#define IMAGE_DOCUMENT "manifest-"  /* and a digest: a manifest or an index that the image came as */
#define LAYER_KEPT_CONFIG "config-" /* and an image's id: its config, for the layers made from it */

/* What an arriving layer has beside LAYER_SHARED. An image's top one also has IMAGE_CONFIG. */
#define ARRIVING_SOURCES "sources"     /* each file's digest, and its place in the blob */
#define ARRIVING_CLAIMS "claims"       /* which files are being fetched just now */
#define ARRIVING_CONFIRMED "confirmed" /* empty; its tar is known to be the real layer's */
#define ARRIVING_LATE "late"           /* second names of the files that a reader has waited for */

/* The members of LAYER_SHARED, beside its own LAYER_REASSEMBLY. */
#define SHARED_METADATA "metadata.erofs"   /* the layer's tree, with stubs for its files */
#define SHARED_FLATTENED "flattened.erofs" /* the same for its whole chain; a cache */
#define SHARED_FILE_TABLE "files"

#define FORMAT_MAGIC "LAMINA\r\n"
#define FORMAT_VERSION 1
#define FORMAT_SHARED_LAYERS 0x1 /* incompatible: layers may have the shared form */
#define FORMAT_INCOMPATIBLE_KNOWN FORMAT_SHARED_LAYERS

#define SECTOR_SIZE 512
#define TABLE_BLOCK 4096
#define SECTORS_PER_BLOCK (TABLE_BLOCK / SECTOR_SIZE)

#define GROUP_SLOTS 256
#define GROUP_SECTOR_BYTES ((uint64_t) GROUP_SLOTS * 2 * SECTOR_SIZE)
#define GROUP_BYTES (GROUP_SECTOR_BYTES + 2 * (uint64_t) TABLE_BLOCK)

/* All ids of its slot up to this one are dead, whatever the slot's sectors say. */
struct tombstone {
        uint64_t id;
        uint64_t checksum; /* XXH3-64 of `id` */
};

static inline uint64_t table_offset(uint32_t index, unsigned copy)
{
        uint64_t block = index % GROUP_SLOTS / SECTORS_PER_BLOCK * 2 + copy;

        return index / GROUP_SLOTS * GROUP_BYTES + block * TABLE_BLOCK +
               (uint64_t) index % SECTORS_PER_BLOCK * SECTOR_SIZE;
}

static inline uint64_t tombstone_offset(uint32_t index, unsigned copy)
{
        return index / GROUP_SLOTS * GROUP_BYTES + GROUP_SECTOR_BYTES + (uint64_t) copy * TABLE_BLOCK +
               index % GROUP_SLOTS * sizeof(struct tombstone);
}

#define SUPERBLOCK_ROOTLESS 0x1 /* overlayfs's markers are user.overlay.* */
#define SUPERBLOCK_HOST 0x2     /* used from the initial PID namespace, so no other may build a segment */

struct superblock {
        char magic[8];
        uint32_t version;
        uint32_t compatible;   /* features that a release may ignore */
        uint32_t incompatible; /* features without which it must refuse the store */
        uint32_t flags;
        uint64_t sequence;
        uint8_t store_id[16];
        uint64_t generation_floor;
        uint64_t id_map; /* a hash of a rootless store's id maps; 0 for none */

        /* What was written without a flush can be trusted only while these two stay the same. */
        uint8_t boot_id[16];
        uint64_t filesystem_instance;

        uint8_t segment_nonce[16];
        char segment_path[256];

        /*
         * Where the store's directory was when that segment was built, which tells a copy from its original.
         * The first release passes these on unchanged, so they count only while `home_nonce` is the start of
         * `segment_nonce`.
         */
        uint8_t home_nonce[8];
        uint64_t home_device;
        uint64_t home_inode;
        uint64_t home_birth_nsec; /* 0 where unknown */

        uint8_t spare[112];
        uint64_t checksum; /* XXH3-64 of all before it */
};

enum sector_state {
        SECTOR_INLINE = 1,            /* the record is in `data` */
        SECTOR_OVERFLOW = 2,          /* `data` holds the record's XXH3-64, which names its file */
        SECTOR_VOLATILE_OVERFLOW = 3, /* the same, but without its file the entry is dead */
};

struct sector {
        uint64_t id;
        uint32_t sequence; /* of the two copies, the later generation wins, and then the higher sequence */
        uint32_t size;     /* of the record */
        uint8_t state;
        uint8_t flags; /* the slot's */
        uint8_t spare[6];
        uint8_t data[480];
        uint64_t checksum; /* XXH3-64 of all before it */
};

struct last_use {
        uint64_t id;
        uint64_t usec;
};

static_assert(sizeof(struct superblock) == SECTOR_SIZE, "the format is fixed");
static_assert(sizeof(struct sector) == SECTOR_SIZE, "the format is fixed");
static_assert(sizeof(struct tombstone) * GROUP_SLOTS == TABLE_BLOCK, "the format is fixed");
