/* SPDX-License-Identifier: Apache-2.0 */
/* The ids that a user may map, as subuid(5) and subgid(5) give them. */
#pragma once

#include <lamina.h>

/* The kernel takes a map of up to a page. */
#define ID_RANGES_MAX 100

struct id_ranges {
        struct lamina_id_range items[ID_RANGES_MAX];
        size_t n;
};

/* Maps 0 to `own_id`, and the ids from 1 up to this user's ranges in the file `path`, which may be missing.
 */
void subordinate_ranges(const char *path, uint32_t own_id, struct id_ranges *ret);
