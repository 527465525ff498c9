/* SPDX-License-Identifier: Apache-2.0 */
/* The reassembly record: a header, then items in one LZ4 frame. docs/reassembly.md is its specification. */
#pragma once

#include <limits.h>
#include <stdint.h>

#include "base/stream.h"
#include "records/format.h"

#define REASSEMBLY_MAGIC "LAMINA-T"
#define REASSEMBLY_VERSION 1
#define ITEM_DATA_MAX 65536

enum item_type {
        ITEM_BYTES = 1,    /* data: bytes of the tar */
        ITEM_FILE = 2,     /* a: the file's number; data: its path */
        ITEM_CONTENT = 3,  /* a, b: an offset and a size in that file, which are bytes of the tar */
        ITEM_FILE_END = 4, /* a: the XXH3-64 of the content since ITEM_FILE */
        ITEM_TAR_END = 5,  /* a: the tar's size */
        ITEM_NODE = 6,     /* a: a fingerprint; data: a path in the finished tree */
        ITEM_END = 7,
};

struct reassembly_item {
        enum item_type type;
        uint64_t a, b;
        const char *data; /* has a NUL after it, where it was read */
        size_t size;
};

struct reassembly_writer;

int reassembly_writer_new(int dir_fd, struct reassembly_writer **ret);
int reassembly_write(struct reassembly_writer *writer, const struct reassembly_item *item);
int reassembly_writer_finish(struct reassembly_writer *writer);
void reassembly_writer_freep(struct reassembly_writer **writer);

struct reassembly_reader;

/* Damage gives -EBADMSG, and a newer version -EPROTONOSUPPORT. An item is valid until the next is read. */
int reassembly_reader_new(int dir_fd, struct reassembly_reader **ret);
int reassembly_read(struct reassembly_reader *reader, struct reassembly_item *ret);
void reassembly_reader_freep(struct reassembly_reader **reader);
