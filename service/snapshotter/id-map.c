/* SPDX-License-Identifier: Apache-2.0 */
#include "id-map.h"

#include <errno.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

static bool take_number(const char **text, uint64_t *ret)
{
        size_t n_digits = strspn(*text, "0123456789");

        *ret = strtoull(*text, NULL, 10);
        *text += n_digits;
        return n_digits > 0 && n_digits <= 10;
}

int id_map_root(const char *text, uint32_t *ret)
{
        uint64_t inside, outside, count, root = UINT32_MAX;

        if (!text) {
                *ret = 0;
                return 0;
        }

        do {
                if (!take_number(&text, &inside) || *text++ != ':' || !take_number(&text, &outside) ||
                    *text++ != ':' || !take_number(&text, &count) || (*text && *text != ','))
                        return -EINVAL;
                if (count == 0 || inside + count > UINT32_MAX || outside + count > UINT32_MAX)
                        return -EINVAL;
                if (inside == 0 && root == UINT32_MAX)
                        root = outside;
        } while (*text++);

        if (root == UINT32_MAX)
                return -ENOENT;

        *ret = (uint32_t) root;
        return 0;
}
