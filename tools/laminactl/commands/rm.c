/* SPDX-License-Identifier: Apache-2.0 */
#include "layers/catalog.h"

struct removal {
        struct cli *cli;
        struct json json;
        int status;
};

/* With an id, a layer that someone else removed first is no failure, and a successor to its name is safe. */
static void remove_one(struct removal *removal, const char *name, uint64_t id)
{
        struct cli *cli = removal->cli;
        struct lamina_remove_options options = {
                .struct_size = sizeof(options),
                .flags = option_given(cli, "force") ? LAMINA_REMOVE_FORCE : 0,
                .id = id,
        };
        int r = option_given(cli, "dry-run") ? 0 : lamina_remove(cli->store, id != 0 ? NULL : name, &options);

        if (r < 0) {
                if (id == 0 || (r != -ENOENT && r != -ESTALE))
                        removal->status = fail_library();
        } else if (cli->json)
                json_string(&removal->json, NULL, name);
        else if (id != 0)
                print_line(name);
}

static int select_layers(struct cli *cli, struct entries *ret)
{
        _cleanup_(filter_free) struct filter filter = {
                .kinds = KIND_BIT(LAMINA_KIND_ACTIVE) | KIND_BIT(LAMINA_KIND_VIEW),
        };
        int r = filter_parse(cli, &filter);

        return r != 0 ? r : entries_load(cli->store, &filter, ret);
}

static int run(struct cli *cli)
{
        _cleanup_(entries_free) struct entries selected = {};
        struct removal removal = { .cli = cli };
        bool by_filter = filter_given(cli);
        int r;

        if (by_filter == (cli->n_arguments > 0))
                return fail_usage(cli, "give either what to remove, or a selection such as --label");
        if (!by_filter && option_given(cli, "dry-run"))
                return fail_usage(cli, "--dry-run needs a selection such as --label");

        r = by_filter ? select_layers(cli, &selected) : cli_open_store(cli);
        if (r != 0)
                return r;

        if (cli->json)
                json_begin_array(&removal.json, NULL);
        for (size_t i = 0; i < cli->n_arguments; i++)
                remove_one(&removal, cli->arguments[i], 0);
        /* The newest first, so that children go before their parents. */
        for (size_t i = selected.n; i > 0; i--)
                remove_one(&removal, selected.items[i - 1].name, selected.items[i - 1].id);
        if (cli->json)
                json_end_array(&removal.json);

        return lamina_store_drain(cli->store) < 0 ? fail_library() : removal.status;
}

static const struct cli_option options[] = {
        { "force", 'f', NULL, "Detach a layer's mounts, and drop the tags that name it" },
        { "dry-run", 'n', NULL, "Only print what a selection would remove" },
        {},
};

static const struct example examples[] = {
        { "Remove a layer, mounted or not", "laminactl rm --force web-1" },
        { "Clear the layers of abandoned jobs", "laminactl rm --label job --older-than 12h" },
        {},
};

static const struct command command = {
        .name = "rm",
        .topic = TOPIC_LAYERS,
        .arguments = "[REF...]",
        .summary = "Remove layers, tags or images",
        .description =
                "The name is free at once. Whoever still holds the layer, or has a layer on it, keeps "
                "its files until they let go. An image goes with its last tag. After a failure, the "
                "others are still removed.\n"
                "In place of refs, options may select layers, whose names are then printed. A selection "
                "takes committed layers only with --kind committed.",
        .max_arguments = ARGUMENTS_ANY,
        .options = { options, filter_options },
        .examples = examples,
        .run = run,
};
REGISTER_COMMAND(command)
