/* SPDX-License-Identifier: Apache-2.0 */
#include "rootless/subordinate.h"

#include <pwd.h>
#include <shadow/subid.h>

#include "common/lazy.h"
#include "output/message.h"

#define SUBID_FUNCTIONS(X) X(subid_init) X(subid_get_uid_ranges) X(subid_get_gid_ranges)

LAZY_LIBRARY(subid_library, LAMINA_SUBID_SONAME, SUBID_FUNCTIONS)

void id_ranges_add(struct id_ranges *ranges, unsigned long first, unsigned long count)
{
        const struct lamina_id_range *last = &ranges->items[ranges->n - 1];

        if (count == 0 || first >= UINT32_MAX || count > UINT32_MAX - first || ranges->n == ID_RANGES_MAX)
                return;
        for (const struct lamina_id_range *range = ranges->items; range <= last; range++)
                if (first < range->outside + range->count && range->outside < first + count)
                        return;

        ranges->items[ranges->n++] = (struct lamina_id_range){ last->inside + last->count, first, count };
}

int subordinate_ranges(enum id_kind kind, struct id_ranges *ret)
{
        const struct passwd *user = getpwuid(geteuid());
        _cleanup_free_ char *name = user ? format_string("%s", user->pw_name) : NULL;
        _cleanup_free_ struct subid_range *found = NULL;
        char why[LAZY_ERROR_SIZE];
        int n;

        ret->items[0] = (struct lamina_id_range){ 0, kind == ID_USER ? geteuid() : getegid(), 1 };
        ret->n = 1;

        /* newuidmap serves only users who have a name. */
        if (!name)
                return 0;

        if (lazy_load(&subid_library, why) < 0)
                return fail("cannot look up your subordinate ids: %s", why);
        (void) sym_subid_init("laminactl", stderr);

        /* A missing file gives an error too, and means that there are none. */
        n = (kind == ID_USER ? sym_subid_get_uid_ranges : sym_subid_get_gid_ranges)(name, &found);
        for (int i = 0; i < n; i++)
                id_ranges_add(ret, found[i].start, found[i].count);
        return 0;
}
