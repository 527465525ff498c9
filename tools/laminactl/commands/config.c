/* SPDX-License-Identifier: Apache-2.0 */
#include "layers/details.h"

enum unit {
        UNIT_BYTES,
        UNIT_COUNT,
        UNIT_USEC,
        UNIT_FORM,
};

/* In the order of `options`. */
static const struct {
        const char *name;
        const char *json_key;
        enum unit unit;
} settings[] = {
        { "min-free-bytes", "min_free_bytes", UNIT_BYTES },
        { "min-free-inodes", "min_free_inodes", UNIT_COUNT },
        { "pull-grace-usec", "pull_grace_usec", UNIT_USEC },
        { "commit-grace-usec", "commit_grace_usec", UNIT_USEC },
        { "layer-form", "layer_form", UNIT_FORM },
};

static const struct cli_option options[] = {
        { "min-free-bytes", 0, "BYTES",
          "Evict images to keep this much of the filesystem free; 0 for no limit" },
        { "min-free-inodes", 0, "N", "Likewise, this many inodes" },
        { "pull-grace", 0, "TIME", "How long a pulled image is kept for the create that follows" },
        { "commit-grace", 0, "TIME", "How long a committed image is kept for its push" },
        { "layer-form", 0, "directory|shared", "How new layers are stored; shared stores equal files once" },
        {},
};

static int parse(const struct cli *cli, size_t i, uint64_t *ret)
{
        if (settings[i].unit == UNIT_FORM) {
                unsigned form = 0;
                const int r = option_choice(cli, options[i].name, &form);

                *ret = form;
                return r;
        }
        if (settings[i].unit == UNIT_BYTES)
                return option_size(cli, options[i].name, ret);
        if (settings[i].unit == UNIT_USEC)
                return option_duration(cli, options[i].name, ret);
        return option_number(cli, options[i].name, 0, INT64_MAX, ret);
}

static void print_table(const uint64_t *values)
{
        _cleanup_(table_free) struct table table = { .titles = { "", "" } };

        for (size_t i = 0; i < ELEMENTSOF(settings); i++) {
                table_add(&table, options[i].name);
                if (settings[i].unit == UNIT_COUNT)
                        table_addf(&table, "%" PRIu64, values[i]);
                else if (settings[i].unit == UNIT_FORM)
                        table_add(&table, form_name(values[i]));
                else
                        table_add(&table, settings[i].unit == UNIT_BYTES ? FORMAT_SIZE(values[i])
                                                                         : FORMAT_DURATION(values[i]));
        }
        table_print(&table);
}

static void print_json(const uint64_t *values)
{
        struct json json = {};

        json_begin_object(&json, NULL);
        for (size_t i = 0; i < ELEMENTSOF(settings); i++)
                if (settings[i].unit == UNIT_FORM)
                        json_string(&json, settings[i].json_key, form_name(values[i]));
                else
                        json_number(&json, settings[i].json_key, values[i]);
        json_end_object(&json);
}

static bool changes_any(const struct cli *cli)
{
        for (const struct cli_option *option = options; option->name; option++)
                if (option_given(cli, option->name))
                        return true;
        return false;
}

static int run(struct cli *cli)
{
        uint64_t values[ELEMENTSOF(settings)] = {};

        for (size_t i = 0; i < ELEMENTSOF(settings); i++)
                if (parse(cli, i, &values[i]) != 0)
                        return EXIT_USAGE;
        if ((changes_any(cli) ? cli_open_store(cli) : cli_open_store_to_look(cli)) != 0)
                return EXIT_FAILURE;

        for (size_t i = 0; i < ELEMENTSOF(settings); i++)
                if (option_given(cli, options[i].name) &&
                    lamina_set_setting(cli->store, settings[i].name, values[i]) < 0)
                        return fail_library();

        for (size_t i = 0; i < ELEMENTSOF(settings); i++)
                if (lamina_get_setting(cli->store, settings[i].name, &values[i]) < 0)
                        return fail_library();

        (cli->json ? print_json : print_table)(values);
        return 0;
}

static const struct example examples[] = {
        { "Let the disk clean itself", "laminactl config --min-free-bytes 20G --min-free-inodes 100000" },
        {},
};

static const struct command command = {
        .name = "config",
        .topic = TOPIC_UPKEEP,
        .summary = "Show or change the store's settings",
        .description =
                "Changes the settings that are given, durably and for every client, then prints them all.\n"
                "With a minimum of free space, an import or a pull that would cross it first evicts the "
                "least recently used images, by prune's rules, beginning with those that can be pulled again. So does laminad, when jobs fill the disk.\n"
                "A new --layer-form leaves the layers that the store has as they are; see convert. Lamina 1.0 refuses a store once it has been set to shared.",
        .options = { options },
        .examples = examples,
        .run = run,
};
REGISTER_COMMAND(command)
