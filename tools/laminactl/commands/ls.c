/* SPDX-License-Identifier: Apache-2.0 */
#include "layers/details.h"

static void add_row(struct table *table, const struct layer_details *layer, const struct tags *tags, bool all)
{
        const struct lamina_info *info = &layer->info;
        struct tags parent_tags = tags_of(tags, info->parent_id);
        _cleanup_free_ char *joined = tags_join(layer->tags);
        char state[LAYER_STATE_SIZE];

        if (all && *info->keyspace)
                table_addf(table, "[%s] %s", info->keyspace, FORMAT_SHORT(info->name));
        else
                table_add(table, FORMAT_SHORT(info->name));

        layer_state(state, info->flags);
        table_addf(table, "%s%s%s", lamina_kind_name(info->kind), *state ? "," : "", state);
        if (info->flags & LAMINA_INFO_DAMAGED)
                table_style_last(table, STYLE_RED);
        else if (info->flags & LAMINA_INFO_REMOVED)
                table_style_last(table, STYLE_DIM);

        if (info->parent_id == 0)
                table_add(table, "-");
        else
                table_add(table,
                          parent_tags.n == 1 ? parent_tags.items[0].name : FORMAT_SHORT(layer->parent.name));
        table_add(table, layer->measured ? FORMAT_SIZE(info->size) : "-");
        table_addf(table, "%" PRIu32, info->n_mounts);
        table_add(table, FORMAT_AGE(info->created_usec));
        table_add(table, joined);
        table_style_last(table, STYLE_CYAN);
}

static void write_json(struct json *json, lamina_store *store, struct layer_details *layer,
                       const struct tops *tops)
{
        const struct lamina_image_info *image;

        if (tops_find(tops, layer->info.id, &image) == 1)
                identity_init(&layer->image, store, image);
        layer_details_write_json(json, layer);
}

static int print_layers(struct cli *cli, const struct entries *entries, const struct tags *tags)
{
        _cleanup_(checkpoints_free) struct checkpoints checkpoints = {};
        _cleanup_(table_free) struct table table = {
                .titles = { "NAME", "KIND", "PARENT", ">SIZE", ">MOUNTS", "CREATED", "TAGS" },
        };
        _cleanup_(tops_free) struct tops tops = {};
        unsigned flags = (option_given(cli, "size") ? DETAILS_MEASURE : 0) | (cli->json ? 0 : DETAILS_BRIEF);
        bool all = option_given(cli, "all");
        struct json json = {};
        int status = 0;

        if (cli->json && (tops_load(cli->store, &tops) || checkpoints_load(cli->store, &checkpoints)))
                return EXIT_FAILURE;

        if (cli->json)
                json_begin_array(&json, NULL);
        for (size_t i = 0; i < entries->n && !ferror(stdout); i++) {
                _cleanup_(layer_details_free) struct layer_details layer = {};
                int r = layer_details_load(cli->store, entries->items[i].id, tags, flags, &layer);

                layer.checkpoints = checkpoints_of(&checkpoints, entries->items[i].id);
                if (r < 0)
                        status = r == -ENOENT ? status : fail_library();
                else if (cli->json)
                        write_json(&json, cli->store, &layer, &tops);
                else
                        add_row(&table, &layer, tags, all);
        }

        if (cli->json)
                json_end_array(&json);
        else
                table_print(&table);
        return status;
}

static int run(struct cli *cli)
{
        _cleanup_(filter_free) struct filter filter = {
                .list_flags = option_given(cli, "all") ? LAMINA_LIST_ALL_KEYSPACES | LAMINA_LIST_REMOVED : 0,
        };
        _cleanup_(entries_free) struct entries entries = {};
        _cleanup_(tags_free) struct tags tags = {};
        int r;

        r = filter_parse(cli, &filter);
        if (r == 0)
                r = entries_load(cli->store, &filter, &entries);
        if (r != 0)
                return r;

        if (cli->json)
                option_warn_unused(cli, "quiet", "with --json");
        else if (option_given(cli, "quiet")) {
                option_warn_unused(cli, "size", "with --quiet");
                for (size_t i = 0; i < entries.n; i++)
                        print_line(entries.items[i].name);
                return 0;
        }

        r = tags_load(cli->store, TAGS_BY_LAYER, &tags);
        return r != 0 ? r : print_layers(cli, &entries, &tags);
}

static const struct cli_option options[] = {
        { "all", 'a', NULL, "Also other keyspaces, and removed layers that something still keeps" },
        { "quiet", 'q', NULL, "Print only the names, in full" },
        { "size", 's', NULL, "Measure writable layers too, which reads their directories" },
        {},
};

static const struct example examples[] = {
        { "The containers of one image", "laminactl ls --kind active --parent debian" },
        { "The names of all jobs' layers", "laminactl ls --quiet --label job" },
        {},
};

static const struct command command = {
        .name = "ls",
        .topic = TOPIC_QUERIES,
        .summary = "List layers",
        .description =
                "The oldest comes first. An imported layer is named by its ChainID, of which the table shows "
                "the first 12 digits. With --json the result is an array of what inspect prints.",
        .options = { options, filter_options },
        .examples = examples,
        .run = run,
};
REGISTER_COMMAND(command)
