/* SPDX-License-Identifier: Apache-2.0 */
/* What data-files.c and piecemeal.c have in common. */
#pragma once

#include "dedup/data-files.h"
#include "dedup/relatives.h"

#define DISK_BLOCK 4096

/* A larger file is compared as it comes with a relative's of its size. Failing that it is written before its
 * key is known, and dropped again if it has a donor. */
#define BUFFERED_MAX (2 << 20)

enum origin {
        ORIGIN_WRITTEN,
        ORIGIN_OURS, /* a link to another file of this layer */
        ORIGIN_THEIRS,
        ORIGIN_PROMISED, /* not there yet */
        ORIGIN_REPEAT,   /* another thread added an equal file at the same time, and was done first */
        ORIGIN_MOVED,    /* has just become theirs, and our links to it have yet to follow */
};

/* A file that is not known to have a donor yet. Its bytes are in memory, or else in `fd`. */
struct content {
        struct data_files *files;
        uint64_t number;
        struct file_row row;
        const char *bytes;
        int fd;
        unsigned n_attempts;
        uint32_t ours;        /* our own file with its key, when that was looked for */
        uint64_t donor_layer; /* that it was linked to */
};

struct data_files {
        struct donor_index index;
        struct donors *donors;
        struct relatives relatives;
        uint64_t layer;
        int data_fd, dir_fd;
        struct data_files_options options;

        /* The file that comes piece by piece. */
        struct content piecemeal;
        struct hasher *hasher;
        uint64_t taken, written, holes;
        char *buffer;
        struct known_file model; /* a relative's file that it equals so far, */
        int model_fd;            /* unless this is negative */

        pthread_mutex_t mutex; /* guards all below */
        struct buffer rows, origins;
        uint32_t *by_key; /* a hash table of our own files' numbers */
        size_t n_slots, n_keys;
        struct donor last_uncached;
        uint64_t read_ahead_end; /* the files of its layer before this number have been asked for */
};

/* Links the content to a donor, if it has one. */
enum origin data_file_share(struct content *content, const struct digest *digest);

/* Returns a descriptor of a new, empty file for it. */
int data_file_create(const struct content *content);

/* Adds the hole at its end, if there is one after `written`. */
int data_file_complete(const struct content *content, int fd, uint64_t written);

/* Notes that the file is there. `fd` is needed only if it was written. */
int data_file_settle(struct content *content, int fd, enum origin origin);
