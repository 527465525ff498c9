/* SPDX-License-Identifier: Apache-2.0 */
/* The files of a layer in the shared form. The rest of content/ calls these for a layer that has it. */
#pragma once

#include "base/stream.h"
#include "base/tree.h"
#include "core/directory.h"
#include "core/entry.h"
#include "dedup/data-files.h"

/* The path of a member of LAYER_SHARED, from `layers_fd`. */
#define SHARED_PATH(store, id, member) DIRECTORY_PATH(store, id, LAYER_SHARED "/" member)

/* The path of a layer's data directory, from `layers_fd`. */
char *shared_data_path(slot_id id, char buffer[static DIRECTORY_PATH_SIZE]);

#define SHARED_DATA_PATH(id) shared_data_path(id, (char[DIRECTORY_PATH_SIZE]){ 0 })

/* Returns a descriptor of that directory. -EBADMSG if it is missing. */
int shared_open_data(const lamina_store *store, slot_id id);

int shared_read_table(const lamina_store *store, slot_id id, struct file_row **ret, size_t *ret_n);

struct donor_index shared_donor_index(const lamina_store *store);

/* Lets later layers share its files. */
int shared_offer(const lamina_store *store, slot_id id, bool flush);

/* The same for files that have just been written. They first share what other layers have added meanwhile. */
int shared_offer_new(struct data_files *files);

/* The same for every shared layer, to fill an index that was lost. A failure only costs sharing. */
void shared_offer_all(const lamina_store *store);

/* Drops from the donor index what it has of layers that are gone. */
void shared_compact_donors(const lamina_store *store);

int shared_write_tar(const lamina_store *store, slot_id id, struct sink *sink);
int shared_verify(const lamina_store *store, slot_id id, const struct digest *diff_id);

/* The path from `layers_fd` of something that it should have and lacks. False if there is none. */
bool shared_missing(const lamina_store *store, slot_id id, char ret[static DIRECTORY_PATH_SIZE]);

/* Flushes a layer's directory and its data files, and so also the donors that it relies on. Sets no message.
 */
int shared_flush(int dir_fd, int data_fd, const struct tree_usage *usage);
