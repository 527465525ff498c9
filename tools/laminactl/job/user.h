/* SPDX-License-Identifier: Apache-2.0 */
/* Who an image's User is, by the tree's own /etc/passwd and /etc/group. Nothing here is freed; see program.h.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct user {
        uint32_t uid, gid;
        uint32_t *groups;
        size_t n_groups;
        const char *home;
};

/* `text` is USER[:GROUP], each a name or a number; empty for root. Returns 0, or says why not. */
int user_resolve(const char *tree, const char *text, struct user *ret);
