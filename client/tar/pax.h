/* SPDX-License-Identifier: Apache-2.0 */
/* The records of a PAX extended header. */
#pragma once

#include "common/buffer.h"
#include "tar/tar.h"

enum pax_key {
        PAX_PATH,
        PAX_LINKPATH,
        PAX_SIZE,
        PAX_UID,
        PAX_GID,
        PAX_MTIME,
        PAX_ATIME,
        PAX_CTIME,
        PAX_SPARSE_MAJOR,
        PAX_SPARSE_NAME,
        PAX_SPARSE_SIZE,
        PAX_SPARSE_REAL_SIZE,
        PAX_SPARSE_BLOCKS,
        PAX_SPARSE_MAP,
        PAX_ACL_ACCESS,
        PAX_ACL_DEFAULT,
        PAX_ACL_NFS4,
        PAX_FILE_FLAGS,
        PAX_KEYS,
};

struct pax {
        struct buffer text;           /* the header's content, which the rest points into */
        const char *values[PAX_KEYS]; /* NULL where absent or empty */
        struct buffer xattrs;         /* of struct tar_xattr */
        struct buffer sparse_map;     /* format 0.0's repeated records, joined as format 0.1 has them */
        struct buffer acls[2];        /* the values of the xattrs that ACLs in text stand for */
        const char *encoded_xattr;    /* the key of one in libarchive's own form */
        const char *unusable, *unusable_reason; /* as in struct tar_entry */
};

/* Parses `text` in place. */
int pax_parse(struct pax *pax);

void pax_clear(struct pax *pax);
void pax_free(struct pax *pax);

/* Reads a decimal number below 2^63, and returns what follows it, or NULL. */
const char *pax_decimal(const char *text, int64_t *ret);

/* These leave `value` alone where the key is absent. */
int pax_get_number(const struct pax *pax, enum pax_key key, int64_t *value);
int pax_get_time(const struct pax *pax, enum pax_key key, struct timespec *value);
