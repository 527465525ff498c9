/* SPDX-License-Identifier: Apache-2.0 */
#include "laminactl.h"

static void print_finding(void *userdata, const struct lamina_finding *finding)
{
        _cleanup_free_ char *line =
                format_string("%s: %s: %s%s", finding->type, finding->subject, finding->message,
                              finding->flags & LAMINA_FINDING_REPAIRED ? ": repaired" : "");

        (void) userdata;
        progress_clear();
        print_line(line);
}

static void write_finding(void *json, const struct lamina_finding *finding)
{
        progress_clear();
        json_begin_object(json, NULL);
        json_string(json, "type", finding->type);
        json_id(json, "id", finding->id);
        json_string(json, "subject", finding->subject);
        json_string(json, "message", finding->message);
        json_bool(json, "repaired", finding->flags & LAMINA_FINDING_REPAIRED);
        json_end_object(json);
}

static int run(struct cli *cli)
{
        struct lamina_check_result result = { .struct_size = sizeof(result) };
        struct json json = {};
        const struct lamina_check_options options = {
                .struct_size = sizeof(options),
                .flags = (option_given(cli, "deep") ? LAMINA_CHECK_DEEP : 0) |
                         (option_given(cli, "repair") ? LAMINA_CHECK_REPAIR : 0),
                .finding = cli->json ? write_finding : print_finding,
                .progress = progress_report,
                .userdata = &json,
        };
        uint64_t left;
        int r;

        if ((option_given(cli, "repair") ? cli_open_store(cli) : cli_open_store_to_look(cli)) != 0)
                return EXIT_FAILURE;

        if (cli->json) {
                json_begin_object(&json, NULL);
                json_begin_array(&json, "findings");
        }

        progress_begin();
        r = lamina_check(cli->store, &options, &result);
        progress_clear();
        left = result.n_problems - result.n_repaired;

        if (cli->json) {
                json_end_array(&json);
                json_number(&json, "checked", result.n_checked);
                json_bool(&json, "sound", r >= 0 && left == 0);
                json_end_object(&json);
        }

        if (r < 0)
                return fail_library();
        if (left > 0)
                return fail("the store has %" PRIu64 " problem%s%s", left, left == 1 ? "" : "s",
                            option_given(cli, "repair") ? " left" : " (--repair mends what it can)");
        if (!cli->json)
                printf("The store is sound: %" PRIu64 " checked, %" PRIu64 " repaired.\n", result.n_checked,
                       result.n_repaired);
        return 0;
}

static const struct cli_option options[] = {
        { "deep", 0, NULL,
          "Also read imported layers, images' configs, and the filesystems of layers with a size limit" },
        { "repair", 0, NULL, "Mend what can be mended, and mark damaged layers" },
        {},
};

static const struct example examples[] = {
        { "After a disk error", "laminactl check --deep --repair" },
        {},
};

static const struct command command = {
        .name = "check",
        .topic = TOPIC_UPKEEP,
        .summary = "Verify the store, and repair it",
        .description =
                "Cleans up after dead clients, then compares the segment with the disk, references with their "
                "holders and mounts with the kernel, and looks for orphans. Prints one line a problem, and "
                "exits with 0 only if none is left. Other clients may go on working.\n"
                "A repair never deletes a writable layer's data. It marks a layer whose files are damaged; "
                "importing or pulling that layer again heals it in place, and its children stay.",
        .options = { options },
        .examples = examples,
        .run = run,
};
REGISTER_COMMAND(command)
