/* SPDX-License-Identifier: Apache-2.0 */
#include "laminactl.h"
#include "output/space.h"

static void print_item(void *userdata, const struct lamina_space_item *item)
{
        _cleanup_free_ char *name = space_item_name(item);
        _cleanup_free_ char *line = format_string("%s (%s)", name, FORMAT_SIZE(item->own_size));

        (void) userdata;
        progress_clear();
        print_line(line);
}

static int run(struct cli *cli)
{
        struct lamina_prune_result result = { .struct_size = sizeof(result) };
        bool dry_run = option_given(cli, "dry-run"), has_budget = option_given(cli, "keep-bytes");
        struct json json = {};
        struct lamina_prune_options options = {
                .struct_size = sizeof(options),
                .flags = (dry_run ? LAMINA_PRUNE_DRY_RUN : 0) | (has_budget ? LAMINA_PRUNE_KEEP_BYTES : 0) |
                         (option_given(cli, "unused-for") ? LAMINA_PRUNE_UNUSED_FOR : 0),
                .evicted = cli->json ? space_item_write_json : print_item,
                .progress = progress_report,
                .userdata = &json,
        };
        int r;

        if (option_size(cli, "keep-bytes", &options.keep_bytes) != 0 ||
            option_duration(cli, "unused-for", &options.unused_usec) != 0)
                return EXIT_USAGE;
        if ((dry_run ? cli_open_store_to_look(cli) : cli_open_store(cli)) != 0)
                return EXIT_FAILURE;

        if (cli->json) {
                json_begin_object(&json, NULL);
                json_begin_array(&json, "evicted");
        }

        progress_begin();
        r = lamina_prune(cli->store, &options, &result);
        progress_clear();

        if (cli->json) {
                json_end_array(&json);
                json_number_or_null(&json, "freed_size", result.freed_size, r >= 0);
                json_number_or_null(&json, "remaining_size", result.remaining_size, r >= 0);
                json_end_object(&json);
        }
        if (r < 0)
                return fail_library();

        (void) fflush(stdout); /* so that the sum comes last in a log of both streams */
        if (!cli->json)
                note("%s %s, leaving %s", dry_run ? "would free" : "freed", FORMAT_SIZE(result.freed_size),
                     FORMAT_SIZE(result.remaining_size));
        if (has_budget && result.remaining_size > options.keep_bytes)
                warn("the %s that remain are in use or labelled lamina.keep (see laminactl du)",
                     FORMAT_SIZE(result.remaining_size));
        return 0;
}

static const struct cli_option options[] = {
        { "keep-bytes", 0, "BYTES", "Evict the least recently used until committed layers take no more" },
        { "unused-for", 0, "TIME", "Evict all that has not been used for this long" },
        { "dry-run", 'n', NULL, "Only print what would be evicted" },
        {},
};

static const struct example examples[] = {
        { "Clear leftovers and untagged images", "laminactl prune" },
        { "See what a budget would cost", "laminactl prune --keep-bytes 50G --dry-run" },
        { "Drop what no job has used for a week", "laminactl prune --unused-for 7d" },
        {},
};

static const struct command command = {
        .name = "prune",
        .topic = TOPIC_UPKEEP,
        .summary = "Remove leftovers and unused images",
        .description =
                "Removes what dead clients left, untagged images, and layers that were imported without a tag. "
                "With a limit, tagged images go too, by their last import, create or mount. Prints each with "
                "the space that it frees. Works on a full disk.\n"
                "It never takes what is held, mounted, writable, below a writable layer, labelled lamina.keep, "
                "or in or needed by another keyspace.",
        .options = { options },
        .examples = examples,
        .run = run,
};
REGISTER_COMMAND(command)
