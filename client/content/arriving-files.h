/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The data files of an arriving layer. Any process that holds the layer may add one, without a lock: a file
 * gets its name only when it is whole and verified, and the first name counts. Numbers count from 1.
 */
#pragma once

#include "chunked/contents.h"
#include "content/stored-files.h"

/* Threads may share it. */
struct arriving_files {
        const lamina_store *store;
        slot_id id;
        int data_fd, claims_fd;
        struct chunked_contents contents; /* only its files */
};

/* For the layer's writer. */
int arriving_files_create(const lamina_store *store, slot_id id, const struct chunked_contents *contents);

int arriving_files_open(const lamina_store *store, slot_id id, struct arriving_files **ret);
void arriving_files_freep(struct arriving_files **pointer);

bool arriving_has(const struct arriving_files *files, uint64_t number);

/* Links an equal file that the store has, if it has one. */
bool arriving_share(const struct arriving_files *files, const struct stored_files *stored, uint64_t number);

/* Returns a descriptor of a file without a name, to fill, verify, and give to the second. What
 * follows `written` is zeros. */
int arriving_begin(const struct arriving_files *files);
int arriving_end(const struct arriving_files *files, uint64_t number, int fd, uint64_t written);

/* Gives a file that is there its second name, in the ARRIVING_LATE of the layer `top`. */
int arriving_link_late(const struct arriving_files *files, uint64_t number, slot_id top);

/*
 * A claim says that someone is fetching a file, or with the number 0 all that are missing. It only spares
 * downloads: two may both get one, and it lapses when its process dies, or stops and so does not renew it.
 */
bool arriving_is_claimed(const struct arriving_files *files, uint64_t number);
void arriving_claim(const struct arriving_files *files, uint64_t number);
void arriving_disclaim(const struct arriving_files *files, uint64_t number);
