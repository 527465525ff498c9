/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Writing a layer's data files, data/ID/N. One whose content the store already has becomes a hard link to
 * that file, so the kernel's link count is the reference count. A donor is compared byte for byte before it
 * is linked: neither a wrong hint nor a damaged donor can put wrong content into a layer.
 */
#pragma once

#include "base/digest.h"
#include "dedup/donors.h"

#define DATA_PATH_SIZE 48

/* "/ID/N", which is a stub's redirect. Without its first byte it is a path from the store's data/. */
char *data_path(uint64_t layer, uint64_t number, char buffer[static DATA_PATH_SIZE]);

#define DATA_PATH(layer, number) data_path(layer, number, (char[DATA_PATH_SIZE]){ 0 })

/* Its name in its layer's directory. */
#define DATA_NAME(number) (DATA_PATH(0, number) + sizeof("/0"))

/* Opens a donor for reading, from the store's data/. Like openat(), it gives -1 and sets no message. */
int data_file_open(int data_fd, uint64_t layer, uint64_t number);

struct data_files;

struct data_files_options {
        bool will_flush; /* so writeback of large files starts early */

        /* Is asked before `size` bytes are written that were passed long ago. May be NULL. */
        int (*make_room)(void *userdata, uint64_t size);
        void *userdata;
};

/* Makes the directory of `layer`. */
int data_files_new(const struct donor_index *index, uint64_t layer, const struct data_files_options *options,
                   struct data_files **ret);
void data_files_freep(struct data_files **pointer);

/*
 * Adds a file that is in memory. Numbers count from 1. Several threads may call this at once. `checksum` is
 * the one for the reassembly record, or 0, and only helps to find a donor.
 */
int data_files_add(struct data_files *files, uint64_t number, const void *bytes, size_t size,
                   uint64_t checksum);

/* Adds a file piece by piece, in the order of offsets. What is left out is zeros. For one thread only. */
int data_files_begin(struct data_files *files, uint64_t number, uint64_t size);
int data_files_write(struct data_files *files, const void *data, size_t size, uint64_t offset);
int data_files_end(struct data_files *files, uint64_t checksum);

/* Notes a file that someone will add to the directory later, with this SHA-256. */
int data_files_promise(struct data_files *files, uint64_t number, const struct digest *digest, uint64_t size);

/* The size of a file that has been added, or 0 for the number 0. Not while another thread adds one. */
uint64_t data_files_size(const struct data_files *files, uint64_t number);

/* Writes the table, and gives the disk that the files take. */
int data_files_finish(struct data_files *files, int dir_fd, const char *table, uint64_t *ret_bytes);

/* Then shares what other layers have added meanwhile, and adds the files to the index. Sets no message. */
int data_files_offer(struct data_files *files);

/* Gives a file a name in the directory `dir_fd`, in one step, in place of what had it. Sets no message. */
int data_file_replace(int fd, int scratch_fd, int dir_fd, const char *name);
