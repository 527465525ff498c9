/* SPDX-License-Identifier: Apache-2.0 */
/*
 * containerd's filters. A snapshot passes a list of them if it passes any, and one if it passes each
 * selector:
 *
 *     filter   = [ selector { "," selector } ]
 *     selector = field { "." field } [ ( "==" | "!=" | "~=" ) value ]
 *
 * A field is a word or a string as Go quotes it. A value is such a string, or runs to the next comma or
 * space. After "~=" it is a regular expression, and may also be quoted with "/" or "|".
 */
#pragma once

#include <stddef.h>

#include "snapshots.pb-c.h"

struct filter;

struct filter_error {
        size_t index;  /* of the text */
        size_t offset; /* in it */
        char reason[128];
};

/* Gives -EINVAL and fills `error` for a malformed filter. */
int filter_parse(char *const *texts, size_t n_texts, struct filter **ret, struct filter_error *error);
void filter_freep(struct filter **filter);

/* Returns 1 or 0, or -E2BIG if a regular expression is too much work. One thread at a time. */
int filter_match(struct filter *filter, const Wire__Info *info);
