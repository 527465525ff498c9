/* SPDX-License-Identifier: Apache-2.0 */
/* Things of one kind that could not be kept, gathered for one warning. */
#pragma once

#include <lamina.h>

#include "common/cleanup.h"

struct omissions {
        uint64_t count;
        char first[512];
};

void omissions_add(struct omissions *omissions, const char *format, ...) _printf_(2, 3);

/* Says "WHAT: FIRST, and N more", if there were any. `warning` may be NULL. */
void omissions_warn(const struct omissions *omissions, const char *what, lamina_warning_fn warning,
                    void *userdata);
