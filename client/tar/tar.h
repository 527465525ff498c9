/* SPDX-License-Identifier: Apache-2.0 */
/* What the tar reader and the tar writer share: an entry, and the header block that describes it. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>
#include <time.h>

#define TAR_BLOCK 512
#define TAR_HEADER_MAX (8 << 20)  /* bytes in one PAX header or GNU long name */
#define TAR_EXTENTS_MAX (1 << 19) /* runs of data in one sparse file */
#define TAR_XATTRS_MAX 1024       /* on one entry */

#define PAX_XATTR "SCHILY.xattr."

struct tar_xattr {
        const char *name;
        const void *value;
        size_t size;
};

struct tar_extent {
        uint64_t offset;
        uint64_t size;
};

struct tar_entry {
        const char *path;
        const char *link; /* the target of a symlink or a hardlink */
        bool hardlink;
        mode_t mode; /* with S_IFMT bits; S_IFREG for a hardlink */
        uint32_t uid, gid;
        dev_t device;
        uint64_t size; /* of a regular file, holes included */
        struct timespec mtime;
        struct timespec atime; /* never written */
        const struct tar_xattr *xattrs;
        size_t n_xattrs;
        const char *unusable,
                *unusable_reason; /* a PAX record with an attribute that is not in `xattrs`, or NULL */
        bool sparse;              /* the archive holds only `extents`, which are in order */
        const struct tar_extent *extents;
        size_t n_extents;
};

struct tar_sparse_field {
        char offset[12];
        char size[12];
};

struct tar_header {
        char name[100];
        char mode[8];
        char uid[8];
        char gid[8];
        char size[12];
        char mtime[12];
        char checksum[8];
        char type;
        char link[100];
        char magic[8]; /* with the version; v7 ends before this */
        char user[32];
        char group[32];
        char major[8];
        char minor[8];
        union {
                char prefix[155];
                struct {
                        char prefix[131];
                        char times[32];
                        char magic[4];
                } star;
                struct {
                        char atime[12];
                        char ctime[12];
                        char unused[17];
                        struct tar_sparse_field sparse[4];
                        char more_sparse;
                        char real_size[12];
                } gnu;
        };
};

_Static_assert(sizeof(struct tar_header) == TAR_BLOCK, "a header is one block");

/* Reads an octal or base-256 field. */
bool tar_number(const char *field, size_t size, int64_t *ret);

/* The sum that belongs in a header's checksum field, and whether it is there. */
unsigned tar_checksum(const struct tar_header *header);
bool tar_checksum_valid(const struct tar_header *header);

static inline size_t tar_padding(uint64_t size)
{
        return -size % TAR_BLOCK;
}
