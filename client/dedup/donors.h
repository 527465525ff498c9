/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The donor index: from the key of some content to the data files that may have it. It is only a hint, since
 * a donor is compared before it is used, so damage to it harms no layer. Nothing here sets an error message.
 *
 * It is a directory of runs. Each layer adds one, named as the layer is, and the smaller ones are merged once
 * there are more than a few. So writes are sequential, and readers take no lock.
 */
#pragma once

#include "base/digest.h"
#include "dedup/donor-run.h"
#include "dedup/file-table.h"

/* One of a layer's data files, with the checksum that its reassembly record has for it. */
struct known_file {
        uint64_t size;
        uint64_t checksum;
        struct donor donor;
};

struct donor_index {
        int root_fd; /* the store's */

        /* Whether a layer still exists. May be called from any thread. */
        bool (*exists)(const void *userdata, uint64_t layer);

        /* Appends a struct known_file for each, unless the layer has over `max`. From any thread too. */
        int (*list_files)(const void *userdata, uint64_t layer, size_t max, struct buffer *files);
        const void *userdata;
};

/* The runs that there were when it was opened. Several threads may search it at once. */
struct donors;

int donors_open(const struct donor_index *index, struct donors **ret);
void donors_freep(struct donors **donors);

uint64_t donor_key(const struct digest *digest);

bool donors_are_none(const struct donors *donors);

/* Calls `visit` with each donor for `key` until it returns other than 0, and returns that. */
int donors_find(struct donors *donors, uint64_t key, int (*visit)(void *userdata, const struct donor *donor),
                void *userdata);

/*
 * For a layer that was written while others were added. `catch_up` gets an index of only the runs that have
 * come since `seen` was opened, or since its last call, until there are none as the layer's own run is named.
 * So of two layers, at least one learns of the other, and never both.
 */
struct donors_follower {
        const struct donors *seen;
        void (*catch_up)(void *userdata, struct donors *news);
        void *userdata;
        int scratch_fd; /* a directory that goes with the layer */
};

/* `follower` may be NULL. */
int donors_add(const struct donor_index *index, uint64_t layer, const struct file_row *rows, size_t n_rows,
               bool flush, const struct donors_follower *follower);

/* Drops the donors of layers that are gone, from each run in which they are a good part. */
void donors_compact(const struct donor_index *index);
