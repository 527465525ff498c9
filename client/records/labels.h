/* SPDX-License-Identifier: Apache-2.0 */
/* A record's labels: each key and each value with its NUL, sorted by key. */
#pragma once

#include "records/record.h"

int labels_check(const struct lamina_label *labels, size_t n_labels);

/*
 * Applies changes to `base`: a later one wins over an earlier one, and a NULL value deletes. The result is
 * for free(), and NULL if it is empty.
 */
int labels_merge(struct bytes base, const struct lamina_label *changes, size_t n_changes, void **ret,
                 size_t *ret_size);

#define LABEL_KEEP "lamina.keep"

/* The value of `key`, or NULL. */
const char *labels_find(struct bytes labels, const char *key);

/* The last of some changes that is about `key`, or NULL. */
const struct lamina_label *labels_last_change(const struct lamina_label *changes, size_t n_changes,
                                              const char *key);

/* Copies each label for which there is still room, and returns their size. */
size_t labels_copy_fitting(struct bytes labels, char *buffer, size_t room);

/* Gives an array, with the text behind it, in one allocation. */
int labels_unpack(struct bytes labels, struct lamina_label **ret, size_t *ret_n);
