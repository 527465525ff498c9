/* SPDX-License-Identifier: Apache-2.0 */
#include "rootless/subordinate.h"

#include <limits.h>
#include <pwd.h>

#include "common/lazy.h"
#include "output/message.h"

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

#ifdef LAMINA_SUBID_SONAME
#include <shadow/subid.h>

#define SUBID_FUNCTIONS(X) X(subid_init) X(subid_get_uid_ranges) X(subid_get_gid_ranges)

LAZY_LIBRARY(subid_library, LAMINA_SUBID_SONAME, SUBID_FUNCTIONS)

static int look_up(enum id_kind kind, const char *name, struct id_ranges *ranges)
{
        static bool initialised;
        _cleanup_free_ struct subid_range *found = NULL;
        char why[LAZY_ERROR_SIZE];
        int n;

        if (lazy_load(&subid_library, why) < 0)
                return fail("cannot look up your subordinate ids: %s", why);
        if (!TAKE_VALUE(initialised, true))
                (void) sym_subid_init("laminactl", stderr);

        /* A missing file gives an error too, and means that there are none. */
        n = (kind == ID_USER ? sym_subid_get_uid_ranges : sym_subid_get_gid_ranges)(name, &found);
        for (int i = 0; i < n; i++)
                id_ranges_add(ranges, found[i].start, found[i].count);
        return 0;
}
#else
/* ULONG_MAX for what is no number. */
static unsigned long parse_id(const char *text)
{
        char *end = NULL;
        unsigned long value = text && *text ? strtoul(text, &end, 0) : 0;

        return end && *end == '\0' ? value : ULONG_MAX;
}

static int look_up(enum id_kind kind, const char *name, struct id_ranges *ranges)
{
        FILE *file = fopen(kind == ID_USER ? "/etc/subuid" : "/etc/subgid", "re");
        _cleanup_free_ char *line = NULL;
        size_t size = 0;

        if (!file)
                return 0;

        while (getline(&line, &size, file) > 0) {
                char *rest = line;
                const char *owner = strsep(&rest, ":"), *first = strsep(&rest, ":");

                if (streq(owner, name) || parse_id(owner) == geteuid())
                        id_ranges_add(ranges, parse_id(first), parse_id(strsep(&rest, " \r\n")));
        }
        (void) fclose(file);
        return 0;
}
#endif

int subordinate_ranges(enum id_kind kind, struct id_ranges *ret)
{
        const struct passwd *user = getpwuid(geteuid());
        _cleanup_free_ char *name = user ? format_string("%s", user->pw_name) : NULL;

        ret->items[0] = (struct lamina_id_range){ 0, kind == ID_USER ? geteuid() : getegid(), 1 };
        ret->n = 1;

        /* newuidmap serves only users who have a name. */
        return name ? look_up(kind, name, ret) : 0;
}
