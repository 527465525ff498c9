/* SPDX-License-Identifier: Apache-2.0 */
#include "rootless/subordinate.h"

#include <ctype.h>
#include <pwd.h>

#include "cli/util.h"

static bool parse_id(const char *text, uint32_t *ret)
{
        unsigned long long value;
        char *end;

        if (!text || !isdigit((unsigned char) *text))
                return false;

        value = strtoull(text, &end, 0);
        *ret = (uint32_t) value;
        return *end == '\0' && value < UINT32_MAX;
}

/* The kernel refuses a whole map for one range that overlaps another. */
static void add_range(struct id_ranges *ranges, uint32_t first, uint32_t count)
{
        const struct lamina_id_range *last = &ranges->items[ranges->n - 1];

        if (count == 0 || count > UINT32_MAX - first || ranges->n == ID_RANGES_MAX)
                return;
        for (const struct lamina_id_range *range = ranges->items; range <= last; range++)
                if (first < range->outside + range->count && range->outside < first + count)
                        return;

        ranges->items[ranges->n++] = (struct lamina_id_range){ last->inside + last->count, first, count };
}

void subordinate_ranges(const char *path, uint32_t own_id, struct id_ranges *ret)
{
        const struct passwd *user = getpwuid(geteuid());
        _cleanup_free_ char *line = NULL;
        size_t size = 0;
        FILE *file;

        ret->items[0] = (struct lamina_id_range){ 0, own_id, 1 };
        ret->n = 1;

        /* newuidmap serves only users who have a name. */
        file = user ? fopen(path, "re") : NULL;
        if (!file)
                return;

        while (getline(&line, &size, file) > 0) {
                char *rest = line;
                const char *owner = strsep(&rest, ":");
                uint32_t uid, first, count;

                if ((streq(owner, user->pw_name) || (parse_id(owner, &uid) && uid == user->pw_uid)) &&
                    parse_id(strsep(&rest, ":"), &first) && parse_id(strsep(&rest, " \r\n"), &count))
                        add_range(ret, first, count);
        }
        (void) fclose(file);
}
