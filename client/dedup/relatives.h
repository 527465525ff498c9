/* SPDX-License-Identifier: Apache-2.0 */
/*
 * A relative is a layer that has turned out to be the donor of many of an import's files, as last night's
 * build is for tonight's. Its files are then found by size and checksum, which spares their SHA-256 and the
 * search of the index. What is found is a hint, like any donor. Several threads may use this at once.
 */
#pragma once

#include <pthread.h>

#include "dedup/donors.h"

#define RELATIVES_MAX 4

/* Starts zeroed, but for `mutex`. */
struct relatives {
        pthread_mutex_t mutex;
        uint64_t candidate, votes;
        size_t n;
        struct relative {
                uint64_t layer;
                struct buffer files; /* of struct known_file, by size and checksum */
        } layers[RELATIVES_MAX];
};

void relatives_done(struct relatives *relatives);

/* Tells that the index has led to a donor in `layer`. */
void relatives_count(struct relatives *relatives, const struct donor_index *index, uint64_t layer);

/* Finds a file of this size, and unless it is NULL with this checksum. */
bool relatives_find(struct relatives *relatives, uint64_t size, const uint64_t *checksum,
                    struct known_file *ret);
