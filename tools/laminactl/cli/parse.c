/* SPDX-License-Identifier: Apache-2.0 */
#include "cli/parse.h"

#include <ctype.h>

#include "output/message.h"
#include "util.h"

/* The read_*() functions take what they can from the start of `*text`, and move it on. */
static bool read_integer(const char **text, uint64_t *ret)
{
        char *end;

        if (!isdigit((unsigned char) **text))
                return false;
        errno = 0;
        *ret = strtoull(*text, &end, 10);
        *text = end;
        return errno == 0;
}

static bool read_decimal(const char **text, uint64_t *ret_whole, double *ret_fraction)
{
        double place = 1;

        *ret_fraction = 0;
        if (!read_integer(text, ret_whole))
                return false;
        if ((*text)[0] == '.' && isdigit((unsigned char) (*text)[1]))
                for (++*text; isdigit((unsigned char) **text); ++*text) {
                        place /= 10;
                        *ret_fraction += place * (**text - '0');
                }
        *text += strspn(*text, " ");
        return true;
}

static bool read_character(const char **text, char character)
{
        if (tolower((unsigned char) **text) != character)
                return false;
        ++*text;
        return true;
}

static bool add_scaled(uint64_t *sum, uint64_t whole, double fraction, uint64_t unit)
{
        return !__builtin_mul_overflow(whole, unit, &whole) && !__builtin_add_overflow(*sum, whole, sum) &&
               !__builtin_add_overflow(*sum, (uint64_t) (fraction * (double) unit), sum);
}

static bool parse_size(const char *text, uint64_t *ret)
{
        static const char prefixes[] = "kmgtp";
        uint64_t whole, unit = 1;
        double fraction;

        if (!read_decimal(&text, &whole, &fraction))
                return false;
        for (size_t i = 0; unit == 1 && prefixes[i]; i++)
                if (read_character(&text, prefixes[i])) {
                        unit <<= 10 * (i + 1);
                        read_character(&text, 'i');
                }
        read_character(&text, 'b');

        *ret = 0;
        return !*text && (unit > 1 || fraction == 0) && add_scaled(ret, whole, fraction, unit);
}

static uint64_t read_time_unit(const char **text)
{
        static const struct {
                const char *name;
                uint64_t msec;
        } units[] = {
                { "ms", 1 },      { "s", 1000 },     { "min", 60000 },   { "m", 60000 },
                { "h", 3600000 }, { "d", 86400000 }, { "w", 604800000 },
        };

        for (size_t i = 0; i < ELEMENTSOF(units); i++)
                if (strncmp(*text, units[i].name, strlen(units[i].name)) == 0) {
                        *text += strlen(units[i].name);
                        return units[i].msec * 1000;
                }
        return 0;
}

static bool parse_duration(const char *text, uint64_t *ret)
{
        bool first = true;

        *ret = 0;
        do {
                uint64_t whole, unit;
                double fraction;

                if (!read_decimal(&text, &whole, &fraction))
                        return false;
                /* Only a lone number means seconds: in "1h30" it would surprise. */
                unit = first && !*text ? USEC_PER_SEC : read_time_unit(&text);
                if (unit == 0 || !add_scaled(ret, whole, fraction, unit))
                        return false;
                text += strspn(text, " ");
                first = false;
        } while (*text);
        return true;
}

static int fail_value(const struct cli *cli, const char *name, const char *value, const char *expected)
{
        return fail_usage(cli, "invalid --%s \"%s\": expected %s", name, value, expected);
}

int option_number(const struct cli *cli, const char *name, uint64_t min, uint64_t max, uint64_t *ret)
{
        const char *value = option_value(cli, name), *rest = value;
        char expected[80];

        if (!value || (read_integer(&rest, ret) && !*rest && *ret >= min && *ret <= max))
                return 0;
        snprintf(expected, sizeof(expected), "a number from %" PRIu64 " to %" PRIu64, min, max);
        return fail_value(cli, name, value, expected);
}

int option_size(const struct cli *cli, const char *name, uint64_t *ret)
{
        const char *value = option_value(cli, name);

        if (!value || parse_size(value, ret))
                return 0;
        return fail_value(cli, name, value, "a size such as 4096, 512M or 1.5G");
}

int option_duration(const struct cli *cli, const char *name, uint64_t *ret)
{
        const char *value = option_value(cli, name);

        if (!value || parse_duration(value, ret))
                return 0;
        return fail_value(cli, name, value, "a time such as 90s, 15m, 1.5h or 7d");
}

static int parse_choice(const struct cli *cli, const char *name, const char *value, unsigned *ret)
{
        const char *choices = option_by_name(cli->command, name, strlen(name))->value;
        unsigned position = 0;

        for (const char *word = choices; *word; position++) {
                size_t length = strcspn(word, "|");

                if (strlen(value) == length && memcmp(word, value, length) == 0) {
                        *ret = position;
                        return 0;
                }
                word += length + (word[length] == '|');
        }
        return fail_value(cli, name, value, choices);
}

int option_choice(const struct cli *cli, const char *name, unsigned *ret)
{
        const char *value = option_value(cli, name);

        return value ? parse_choice(cli, name, value, ret) : 0;
}

int option_choices(const struct cli *cli, const char *name, unsigned *ret)
{
        unsigned bits = 0, position = 0;
        const char *value;

        for (size_t cursor = 0; (value = option_next(cli, name, &cursor)); bits |= 1U << position)
                if (parse_choice(cli, name, value, &position) != 0)
                        return EXIT_USAGE;
        if (bits != 0)
                *ret = bits;
        return 0;
}

void option_warn_unused(const struct cli *cli, const char *name, const char *when)
{
        if (option_given(cli, name))
                warn("--%s has no effect %s", name, when);
}

void option_warn_overridden(const struct cli *cli, const char *name)
{
        const char *value, *later;

        for (size_t cursor = 0; (value = option_next(cli, name, &cursor));) {
                const size_t length = strcspn(value, "=");

                for (size_t ahead = cursor; (later = option_next(cli, name, &ahead));)
                        if (strcspn(later, "=") == length && memcmp(later, value, length) == 0)
                                break;
                if (later && !streq(later, value))
                        warn("--%s gives \"%.*s\" several values, and the last one counts", name,
                             (int) length, value);
        }
}

void labels_free(struct labels *labels)
{
        for (size_t i = 0; i < labels->n; i++)
                free((char *) labels->items[i].key);
        free(labels->items);
}

static struct lamina_label split_label(const char *text, const char *bare_value)
{
        const char *end = strchrnul(text, '=');

        return (struct lamina_label){ format_string("%.*s", (int) (end - text), text),
                                      *end ? end + 1 : bare_value };
}

void labels_add(struct labels *labels, const char *text, const char *bare_value)
{
        struct lamina_label label = split_label(text, bare_value);

        for (size_t i = 0; i < labels->n; i++)
                if (streq(labels->items[i].key, label.key)) {
                        free((char *) labels->items[i].key);
                        labels->items[i] = label;
                        return;
                }
        *ARRAY_APPEND(labels->items, labels->n) = label;
}

static int read_labels(const struct cli *cli, const char *name, bool filter, struct labels *ret)
{
        const char *value;

        for (size_t cursor = 0; (value = option_next(cli, name, &cursor));) {
                if (strcspn(value, "=") == 0)
                        return fail_value(cli, name, value, "KEY=VALUE");
                /* Every condition of a filter holds, even two on one key. */
                if (filter)
                        *ARRAY_APPEND(ret->items, ret->n) = split_label(value, NULL);
                else
                        labels_add(ret, value, "");
        }
        return 0;
}

int option_labels(const struct cli *cli, const char *name, struct labels *ret)
{
        option_warn_overridden(cli, name);
        return read_labels(cli, name, false, ret);
}

int option_label_filter(const struct cli *cli, const char *name, struct labels *ret)
{
        return read_labels(cli, name, true, ret);
}

void id_map_free(struct id_map *map)
{
        free(map->uids);
        free(map->gids);
}

static bool read_id_range(const char **text, struct id_map *map)
{
        bool only_uids = read_character(text, 'u');
        bool only_gids = !only_uids && read_character(text, 'g');
        struct lamina_id_range range;
        uint64_t fields[3];

        for (size_t i = 0; i < ELEMENTSOF(fields); i++) {
                if ((i > 0 || only_uids || only_gids) && !read_character(text, ':'))
                        return false;
                if (!read_integer(text, &fields[i]) || fields[i] > UINT32_MAX)
                        return false;
        }
        if (fields[2] == 0 || fields[0] + fields[2] > UINT32_MAX || fields[1] + fields[2] > UINT32_MAX)
                return false;

        range = (struct lamina_id_range){ (uint32_t) fields[0], (uint32_t) fields[1], (uint32_t) fields[2] };
        if (!only_gids)
                *ARRAY_APPEND(map->uids, map->n_uids) = range;
        if (!only_uids)
                *ARRAY_APPEND(map->gids, map->n_gids) = range;
        return true;
}

int option_id_map(const struct cli *cli, const char *name, struct id_map *ret)
{
        const char *value;

        for (size_t cursor = 0; (value = option_next(cli, name, &cursor));) {
                const char *rest = value;
                bool valid;

                do
                        valid = read_id_range(&rest, ret);
                while (valid && read_character(&rest, ','));
                if (!valid || *rest)
                        return fail_value(cli, name, value,
                                          "[u:|g:]INSIDE:OUTSIDE:COUNT, as in 0:100000:65536");
        }
        return 0;
}
