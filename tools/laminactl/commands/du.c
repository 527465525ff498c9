/* SPDX-License-Identifier: Apache-2.0 */
#include "layers/catalog.h"
#include "output/space.h"

struct report {
        struct cli *cli;
        struct json json;
        struct table table;
        uint64_t writable_size;
};

static void add_item(void *userdata, const struct lamina_space_item *item)
{
        _cleanup_free_ char *name = space_item_name(item);
        struct table *table = userdata;

        table_add(table, name);
        table_style_last(table, item->tags[0] ? STYLE_CYAN : STYLE_DIM);
        table_add(table, item->flags & LAMINA_SPACE_IMAGE ? "image" : "layer");
        table_add(table, FORMAT_SIZE(item->size));
        table_add(table, FORMAT_SIZE(item->own_size));
        table_add(table, FORMAT_AGE(item->used_usec));
        table_add(table, item->flags & LAMINA_SPACE_IN_USE ? "in use"
                         : item->flags & LAMINA_SPACE_KEEP ? "label"
                                                           : "-");
}

static int add_writable(struct report *report, const struct entry *layer)
{
        uint64_t size, inodes;
        int r = lamina_usage(report->cli->store, layer->id, &size, &inodes);

        /* A layer whose memory is out of reach takes no disk, and must not hide the one that fills it. */
        if (r == -ENOMEDIUM) {
                warn("%s", lamina_last_error());
                return 0;
        }
        if (r < 0)
                return r == -ENOENT ? 0 : fail_library();

        report->writable_size += size;
        if (report->cli->json) {
                json_begin_object(&report->json, NULL);
                json_id(&report->json, "id", layer->id);
                json_string(&report->json, "name", layer->name);
                json_number(&report->json, "size", size);
                json_number(&report->json, "inodes", inodes);
                json_end_object(&report->json);
                return 0;
        }

        table_add(&report->table, layer->name);
        table_add(&report->table, "writable");
        table_add(&report->table, FORMAT_SIZE(size));
        table_add(&report->table, FORMAT_SIZE(size));
        table_add(&report->table, "-");
        table_add(&report->table, "-");
        return 0;
}

static int add_all_writable(struct report *report)
{
        const struct filter filter = { .list_flags = LAMINA_LIST_ALL_KEYSPACES,
                                       .kinds = KIND_BIT(LAMINA_KIND_ACTIVE) };
        _cleanup_(entries_free) struct entries layers = {};
        int r = entries_load(report->cli->store, &filter, &layers);

        for (size_t i = 0; r == 0 && i < layers.n; i++)
                r = add_writable(report, &layers.items[i]);
        return r;
}

static int print_json(struct report *report)
{
        struct lamina_space space = { .struct_size = sizeof(space) };
        struct json *json = &report->json;

        json_begin_object(json, NULL);
        json_begin_array(json, "items");
        if (lamina_store_space(report->cli->store, space_item_write_json, json, &space) < 0)
                return fail_library();
        json_end_array(json);

        if (option_given(report->cli, "writable")) {
                json_begin_array(json, "writable");
                if (add_all_writable(report) != 0)
                        return EXIT_FAILURE;
                json_end_array(json);
        }

        json_number(json, "size", space.size);
        json_number(json, "shared_size", space.shared_size);
        json_number(json, "reclaimable_size", space.reclaimable_size);
        json_number(json, "saved_size", space.saved_size);
        json_number(json, "total_bytes", space.total_bytes);
        json_number(json, "free_bytes", space.free_bytes);
        json_number_or_null(json, "total_inodes", space.total_inodes, space.total_inodes != 0);
        json_number_or_null(json, "free_inodes", space.free_inodes, space.total_inodes != 0);
        json_end_object(json);
        return 0;
}

static int print_table(struct report *report)
{
        struct lamina_space space = { .struct_size = sizeof(space) };
        bool writable = option_given(report->cli, "writable");

        if (lamina_store_space(report->cli->store, add_item, &report->table, &space) < 0)
                return fail_library();
        if (writable && add_all_writable(report) != 0)
                return EXIT_FAILURE;

        table_print(&report->table);
        printf("\nCommitted layers: %s, of which %s shared and %s reclaimable\n", FORMAT_SIZE(space.size),
               FORMAT_SIZE(space.shared_size), FORMAT_SIZE(space.reclaimable_size));
        if (space.saved_size > 0)
                printf("Equal files:      %s saved by storing each once\n", FORMAT_SIZE(space.saved_size));
        if (writable)
                printf("Writable layers:  %s\n", FORMAT_SIZE(report->writable_size));

        printf("Filesystem:       %s of %s free", FORMAT_SIZE(space.free_bytes),
               FORMAT_SIZE(space.total_bytes));
        if (space.total_inodes != 0)
                printf(", and %" PRIu64 " of %" PRIu64 " inodes", space.free_inodes, space.total_inodes);
        putchar('\n');
        return 0;
}

static int run(struct cli *cli)
{
        struct report report = {
                .cli = cli,
                .table.titles = { "NAME", "TYPE", ">SIZE", ">OWN", "USED", "KEPT" },
        };
        int r = cli_open_store_reaped(cli);

        option_warn_unused(cli, "keyspace", "on du, which counts the whole store");
        if (r == 0)
                r = cli->json ? print_json(&report) : print_table(&report);

        table_free(&report.table);
        return r;
}

static const struct cli_option options[] = {
        { "writable", 'w', NULL, "Also measure writable layers, which walks their files" },
        {},
};

static const struct example examples[] = {
        { "Find the job that fills the disk", "laminactl du --writable" },
        {},
};

static const struct command command = {
        .name = "du",
        .topic = TOPIC_QUERIES,
        .summary = "Show what takes the disk's space",
        .description =
                "Lists images, and layers that were imported without a tag, without reading their files and "
                "in the order in which prune would evict them. SIZE counts all of one's layers, and OWN "
                "what nothing else needs, which is what removing it frees. KEPT says why prune would leave it.",
        .options = { options },
        .examples = examples,
        .run = run,
};
REGISTER_COMMAND(command)
