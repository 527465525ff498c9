/* SPDX-License-Identifier: Apache-2.0 */
/* The ids that a user may map, from subuid(5) and subgid(5) or from the service that nsswitch.conf(5) names.
 */
#pragma once

#include <lamina.h>

/* The kernel takes a map of up to a page. */
#define ID_RANGES_MAX 100

struct id_ranges {
        struct lamina_id_range items[ID_RANGES_MAX];
        size_t n;
};

enum id_kind {
        ID_USER,
        ID_GROUP,
};

/* Maps the next ids to a range, unless the kernel would refuse the whole map for it, as for an overlap. */
void id_ranges_add(struct id_ranges *ranges, unsigned long first, unsigned long count);

/* Maps 0 to our own id, and the ids from 1 up to this user's ranges. Returns an exit status. */
int subordinate_ranges(enum id_kind kind, struct id_ranges *ret);
