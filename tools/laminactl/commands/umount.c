/* SPDX-License-Identifier: Apache-2.0 */
#include "laminactl.h"

static int run(struct cli *cli)
{
        uint64_t flags = option_given(cli, "lazy") ? LAMINA_UNMOUNT_LAZY : 0;
        struct lamina_info info = { .struct_size = sizeof(info) }, after = info;

        if (cli_open_store(cli) != 0)
                return EXIT_FAILURE;
        if (lamina_stat(cli->store, cli->arguments[0], &info) < 0 ||
            lamina_unmount_lasting(cli->store, info.id, cli->arguments[1], flags) < 0)
                return fail_library();

        /* The mount has ended, so a caller must not try again. */
        if (lamina_stat_id(cli->store, info.id, &after) >= 0 && (after.flags & LAMINA_INFO_LOST_WRITES))
                warn("\"%s\" has lost writes, because the store's disk was full or failed", info.name);

        if (cli->json)
                print_result(true, "name", info.name);
        return 0;
}

static const struct cli_option options[] = {
        { "lazy", 0, NULL, "Detach the mount even if files in it are in use" },
        {},
};

static const struct example examples[] = {
        { "Mount a layer, and let it go again", "laminactl mount web-1 && laminactl umount web-1" },
        {},
};

static const struct command command = {
        .name = "umount",
        .topic = TOPIC_LAYERS,
        .arguments = "REF [TARGET]",
        .summary = "Undo one mount command",
        .description = "Without TARGET, this takes the layer's mount inside the store, or else its only one.",
        .min_arguments = 1,
        .max_arguments = 2,
        .options = { options },
        .examples = examples,
        .run = run,
};
REGISTER_COMMAND(command)
