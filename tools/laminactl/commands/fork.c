/* SPDX-License-Identifier: Apache-2.0 */
#include "laminactl.h"
#include "rootless/rootless.h"

static void print_json(const struct cli *cli, lamina_layer *const *made, size_t n)
{
        struct json json = {};

        json_begin_array(&json, NULL);
        for (size_t i = 0; i < n; i++) {
                json_begin_object(&json, NULL);
                json_id(&json, "id", lamina_layer_id(made[i]));
                json_string(&json, "name", cli->arguments[i + 1]);
                json_end_object(&json);
        }
        json_end_array(&json);
}

static int run(struct cli *cli)
{
        const size_t n = cli->n_arguments - 1;
        _cleanup_free_ lamina_layer **made =
                cli->json ? (lamina_layer **) allocate(n, sizeof(lamina_layer *)) : NULL;
        _cleanup_(lamina_releasep) lamina_layer *layer = NULL;
        _cleanup_(labels_free) struct labels labels = {};
        struct lamina_fork_options options = {
                .struct_size = sizeof(options),
                .flags = option_given(cli, "volatile") ? LAMINA_CREATE_VOLATILE : 0,
                .progress = progress_report,
                .warning = progress_warning,
        };
        struct lamina_info info = { .struct_size = sizeof(info) };
        int r;

        r = option_labels(cli, "label", &labels) ?: cli_open_store(cli);
        if (r != 0)
                return r;
        if (lamina_get(cli->store, cli->arguments[0], &layer) < 0 ||
            lamina_stat_id(cli->store, lamina_layer_id(layer), &info) < 0)
                return fail_library();
        if ((info.flags & LAMINA_INFO_MEMORY) && rootless_refuse_memory(cli->arguments[1]) != 0)
                return EXIT_FAILURE;

        options.labels = labels.items;
        options.n_labels = labels.n;
        progress_begin();
        r = lamina_fork(layer, (const char *const *) cli->arguments + 1, n, &options, made, NULL);
        progress_clear();
        if (r < 0)
                return fail_library();

        /* Closing the store releases the handles. */
        if (made)
                print_json(cli, made, n);
        return 0;
}

static const struct cli_option options[] = {
        { "volatile", 0, NULL, "Never flush the new layers; they are gone after a reboot" },
        { "label", 'l', "KEY=VALUE", "Set a label on the new layers; may be repeated" },
        {},
};

static const struct example examples[] = {
        { "Try two things on one prepared workspace", "laminactl fork work try-1 try-2" },
        {},
};

static const struct command command = {
        .name = "fork",
        .topic = TOPIC_LAYERS,
        .arguments = "LAYER NAME...",
        .summary = "Create writable layers that start as another is now",
        .description =
                "Takes one checkpoint of LAYER, which may be in use, and creates a layer on it for each NAME. They get "
                "LAYER's labels, size limit and init files, and are volatile or in memory if it is. If one cannot be "
                "created, none is left. The checkpoint stays until it is removed or pruned.",
        .min_arguments = 2,
        .max_arguments = ARGUMENTS_ANY,
        .options = { options },
        .examples = examples,
        .run = run,
};
REGISTER_COMMAND(command)
