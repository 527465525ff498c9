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

struct donor_index {
        int root_fd; /* the store's */

        /* Whether a layer still exists. May be called from any thread. */
        bool (*exists)(const void *userdata, uint64_t layer);
        const void *userdata;
};

/* The runs that there were when it was opened. Several threads may search it at once. */
struct donors;

int donors_open(const struct donor_index *index, struct donors **ret);
void donors_freep(struct donors **donors);

uint64_t donor_key(const struct digest *digest);

bool donors_are_none(const struct donors *donors);

/* Whether `donors` has a run that `earlier` had not. */
bool donors_have_news(const struct donors *donors, const struct donors *earlier);

/* Calls `visit` with each donor for `key` until it returns other than 0, and returns that. */
int donors_find(const struct donors *donors, uint64_t key,
                int (*visit)(void *userdata, const struct donor *donor), void *userdata);

int donors_add(const struct donor_index *index, uint64_t layer, const struct file_row *rows, size_t n_rows,
               bool flush);

/* Drops the donors of layers that are gone, from each run in which they are a good part. */
void donors_compact(const struct donor_index *index);
