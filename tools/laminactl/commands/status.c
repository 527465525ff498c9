/* SPDX-License-Identifier: Apache-2.0 */
#include <ctype.h>

#include "layers/monitor.h"

static void add_name(struct table *table, const char *name)
{
        table_addf(table, "%c%s", toupper((unsigned char) *name), name + 1);
        table_style_last(table, STYLE_BOLD);
}

static void add_totals(struct table *table, const struct lamina_status *status)
{
        add_name(table, "pulls");
        table_addf(table, "%" PRIu64 ", with %s downloaded and %s spared", status->pulls,
                   FORMAT_SIZE(status->downloaded_bytes), FORMAT_SIZE(status->spared_bytes));
        add_name(table, "cache hits");
        table_addf(table, "%" PRIu64 " of %" PRIu64, status->cache_hits,
                   status->cache_hits + status->cache_misses);
        add_name(table, "evictions");
        table_addf(table, "%" PRIu64, status->evictions);
        add_name(table, "lock waits");
        table_addf(table, "%" PRIu64 ", for %s in all", status->waits, FORMAT_DURATION(status->wait_usec));
}

static int run(struct cli *cli)
{
        _cleanup_(table_free) struct table table = { .titles = { "", "" } };
        struct lamina_status status = { .struct_size = sizeof(status) };

        if (cli_open_store_reaped(cli) != 0)
                return EXIT_FAILURE;
        if (lamina_store_status(cli->store, &status) < 0)
                return fail_library();
        if (cli->json) {
                struct json json = {};

                json_begin_object(&json, NULL);
                status_write_json(&json, cli->store, &status);
                json_end_object(&json);
                return 0;
        }

        add_name(&table, "store");
        table_add(&table, lamina_store_root(cli->store));
        add_name(&table, "id");
        table_add(&table, lamina_store_id(cli->store));
        add_name(&table, "access");
        table_addf(&table, "%s%s", status.flags & LAMINA_STATUS_BUS ? "through the service" : "direct",
                   status.flags & LAMINA_STATUS_ROOTLESS ? ", rootless" : "");
        add_name(&table, "form");
        table_add(&table, store_form(cli->store));
        add_name(&table, "segment");
        table_addf(&table, "%s (%s)", status.segment, FORMAT_SIZE(status.segment_size));
        for (const struct figure *figure = gauges; figure->name; figure++) {
                add_name(&table, figure->name);
                table_addf(&table, "%" PRIu64, figure_value(figure, &status));
        }
        add_totals(&table, &status);
        table_print(&table);
        return 0;
}

static const struct example examples[] = {
        { "Totals for a script", "laminactl status --json" },
        {},
};

static const struct command command = {
        .name = "status",
        .topic = TOPIC_QUERIES,
        .summary = "Show where the store is and what it holds",
        .description = "The clients include this command. Pending counts what is half made or being deleted. "
                       "The rows after it are totals since the segment was built, as after a reboot.",
        .examples = examples,
        .run = run,
};
REGISTER_COMMAND(command)
