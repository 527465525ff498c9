/* SPDX-License-Identifier: Apache-2.0 */
/* The reassembly record: a header, then items in one LZ4 frame. docs/reassembly.md is its specification. */
#pragma once

#include <limits.h>
#include <stdint.h>

#include "base/stream.h"

/* Beside the tree: content that the record refers to, but that the tree lost to a later entry. */
#define LAYER_DISPLACED "displaced"

#define RECORD_MAGIC "LAMINA-T"
#define RECORD_VERSION 1
#define RECORD_DATA_MAX 65536

enum record_type {
        RECORD_BYTES = 1,    /* data: bytes of the tar */
        RECORD_FILE = 2,     /* a: the file's number; data: its path */
        RECORD_CONTENT = 3,  /* a, b: an offset and a size in that file, which are bytes of the tar */
        RECORD_FILE_END = 4, /* a: the XXH3-64 of the content since RECORD_FILE */
        RECORD_TAR_END = 5,  /* a: the tar's size */
        RECORD_NODE = 6,     /* a: a fingerprint; data: a path in the finished tree */
        RECORD_END = 7,
};

struct record_item {
        enum record_type type;
        uint64_t a, b;
        const char *data; /* has a NUL after it, where it was read */
        size_t size;
};

struct record_writer;

int record_writer_new(int dir_fd, struct record_writer **ret);
int record_write(struct record_writer *writer, const struct record_item *item);
int record_writer_finish(struct record_writer *writer);
void record_writer_freep(struct record_writer **writer);

struct record_reader;

/* Damage gives -EBADMSG, and a newer version -EPROTONOSUPPORT. An item is valid until the next is read. */
int record_reader_new(int dir_fd, struct record_reader **ret);
int record_read(struct record_reader *reader, struct record_item *ret);
void record_reader_freep(struct record_reader **reader);
