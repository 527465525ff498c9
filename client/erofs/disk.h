/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The part of the EROFS format that Lamina's images use: no compression, 4 KiB blocks, 64-byte inodes, and
 * regular files that are stubs. A stub has a size and no content. Its extended attributes tell overlayfs
 * which data file holds that. Numbers are little-endian.
 */
#pragma once

#include <assert.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define EROFS_MAGIC 0xe0f5e1e2
#define EROFS_SUPERBLOCK_OFFSET 1024
#define EROFS_BLOCK_BITS 12
#define EROFS_BLOCK 4096
#define EROFS_NID_UNIT 32 /* an inode's number is its offset in these */
#define EROFS_FEATURE_CHUNKS 0x4

#define EROFS_XATTR_METACOPY "trusted.overlay.metacopy"
#define EROFS_XATTR_REDIRECT "trusted.overlay.redirect"

struct erofs_superblock {
        uint32_t magic;
        uint32_t unused_checksum;
        uint32_t compatible;
        uint8_t block_bits;
        uint8_t unused;
        uint16_t root_nid;
        uint64_t n_inodes;
        uint8_t unused_time[12];
        uint32_t n_blocks;
        uint32_t unused_offsets[2];
        uint8_t uuid[16]; /* the XXH3-128 of the image, with zeros here */
        uint8_t name[16];
        uint32_t incompatible;
        uint8_t spare[44];
};

/* An inode's `format`: its size in the lowest bit, and above that where its data is. */
enum erofs_layout {
        EROFS_LAYOUT_BLOCKS = 0 << 1 | 1, /* in blocks from `first` */
        EROFS_LAYOUT_TAIL = 2 << 1 | 1,   /* the same, but a last partial block follows the attributes */
        EROFS_LAYOUT_CHUNKS = 4 << 1 | 1, /* a table of chunks follows the attributes */
};

struct erofs_disk_inode {
        uint16_t format;
        uint16_t xattr_words; /* 0, or 1 for the header and 1 for each 4 bytes after it */
        uint16_t mode;
        uint16_t unused;
        uint64_t size;
        uint32_t first; /* or a device's number, or by how many bits a chunk is larger than a block */
        uint32_t serial;
        uint32_t uid, gid;
        uint64_t seconds;
        uint32_t nanoseconds;
        uint32_t n_links;
        uint8_t spare[16];
};

/* The offsets of shared attributes follow it, in units of 4 bytes, and then the inode's own. */
struct erofs_xattr_header {
        uint32_t unused;
        uint8_t n_shared;
        uint8_t spare[7];
};

/* The name without its prefix follows it, then the value, then zeros up to a multiple of 4 bytes. */
struct erofs_disk_xattr {
        uint8_t name_size;
        uint8_t prefix;
        uint16_t value_size;
};

/* A directory's block holds these, sorted by name, and then the names with nothing between them. */
struct erofs_disk_entry {
        uint64_t nid;
        uint16_t name_offset;
        uint8_t type;
        uint8_t unused;
} __attribute__((packed));

static_assert(sizeof(struct erofs_superblock) == 128, "the format is fixed");
static_assert(sizeof(struct erofs_disk_inode) == 64, "the format is fixed");
static_assert(sizeof(struct erofs_xattr_header) == 12, "the format is fixed");
static_assert(sizeof(struct erofs_disk_entry) == 12, "the format is fixed");

/* The prefix of attributes' names that has this number, or NULL. */
const char *erofs_prefix(unsigned number);

/* The number of a name's prefix, or 0 if EROFS has none for it. */
unsigned erofs_prefix_of(const char *name);

/* Computes what belongs in the superblock's `uuid`. */
int erofs_checksum(int fd, uint8_t ret[static 16]);
