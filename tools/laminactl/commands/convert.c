/* SPDX-License-Identifier: Apache-2.0 */
#include "laminactl.h"

static int run(struct cli *cli)
{
        const struct lamina_convert_options options = { .struct_size = sizeof(options),
                                                        .progress = progress_report };
        struct lamina_convert_result result = { .struct_size = sizeof(result) };
        struct json json = {};
        int r;

        if (cli_open_store(cli) != 0)
                return EXIT_FAILURE;

        progress_begin();
        r = lamina_convert(cli->store, &options, &result);
        progress_clear();
        if (r < 0)
                return fail_library();

        if (cli->json) {
                json_begin_object(&json, NULL);
                json_number(&json, "converted", result.n_converted);
                json_number(&json, "remaining", result.n_remaining);
                json_end_object(&json);
                return 0;
        }

        note("layers converted: %" PRIu64, result.n_converted);
        if (result.n_remaining > 0)
                note("layers that are in use, and keep files of the other form for now: %" PRIu64,
                     result.n_remaining);
        return 0;
}

static const struct example examples[] = {
        { "Let an older store share its files", "laminactl config --layer-form shared && laminactl convert" },
        {},
};

static const struct command command = {
        .name = "convert",
        .topic = TOPIC_UPKEEP,
        .summary = "Give all layers the form that the store is set to",
        .description =
                "Rewrites each imported or committed layer that does not have the form of config --layer-form. "
                "The store can be used meanwhile, and the command can be stopped and run again.\n"
                "A layer that is held or mounted, or has a writable layer above it, keeps its old files beside the "
                "new ones. A later convert or prune deletes them. A layer that containerd uses stays a directory.",
        .examples = examples,
        .run = run,
};
REGISTER_COMMAND(command)
