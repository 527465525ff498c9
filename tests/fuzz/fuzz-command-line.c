/* SPDX-License-Identifier: Apache-2.0 */
/* laminactl's words, parted by NULs, with each kind of value; its escaping; and id ranges. Links lamina-cli.
 */
#include "cli/arguments.h"
#include "laminactl.h"
#include "rootless/subordinate.h"

#define WORDS_MAX 16

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static const struct cli_option options[] = {
        { "value", 'v', "one|two", "Is read as every kind of value" },
        { "flag", 'f', NULL, "Takes none" },
        {},
};

static const struct command command = {
        .name = "try",
        .arguments = "REF",
        .min_arguments = 1,
        .max_arguments = 3,
        .runs_program = true,
        .options = { options },
};
REGISTER_COMMAND(command)

static void try_values(const struct cli *cli)
{
        _cleanup_(labels_free) struct labels labels = {};
        _cleanup_(id_map_free) struct id_map map = {};
        uint64_t number = 1;
        unsigned choice = 0;

        if ((option_number(cli, "value", 1, 99, &number) == 0 && (number < 1 || number > 99)) ||
            (option_choice(cli, "value", &choice) == 0 && choice > 1))
                abort();

        option_size(cli, "value", &number);
        option_duration(cli, "value", &number);
        option_labels(cli, "value", &labels);
        option_id_map(cli, "value", &map);
}

static void try_escaping(const char *text)
{
        _cleanup_free_ char *escaped = text_escaped(text);
        uint32_t point;

        for (size_t at = 0, length; escaped[at]; at += length) {
                length = utf8_decode(escaped + at, &point);
                if (length == 0 || text_is_control(point))
                        abort();
        }
}

static void try_subordinate(const uint8_t *data, size_t size)
{
        struct id_ranges ranges = { .items[0] = { 0, 1000, 1 }, .n = 1 };
        uint32_t range[2];

        for (size_t at = 0; at + sizeof(range) <= size; at += sizeof(range)) {
                memcpy(range, data + at, sizeof(range));
                id_ranges_add(&ranges, range[0], range[1]);
        }

        for (size_t i = 1; i < ranges.n; i++)
                if (ranges.items[i].outside <= 1000 && 1000 - ranges.items[i].outside < ranges.items[i].count)
                        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
        _cleanup_free_ char *text = memcpy(allocate(size + 1, 1), data, size);
        char *argv[WORDS_MAX + 1] = { text };
        struct cli cli = {};
        int argc = 1;

        for (char *word = text; word < text + size && argc < WORDS_MAX; word += strlen(word) + 1)
                argv[argc++] = word;

        if (arguments_parse(&cli, argc, argv) == 0 && cli.command && arguments_apply(&cli) == 0)
                try_values(&cli);
        free(cli.arguments);
        free(cli.given);

        try_escaping(text);
        try_subordinate(data, size);
        return 0;
}
