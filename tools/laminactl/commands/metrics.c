/* SPDX-License-Identifier: Apache-2.0 */
#include "layers/monitor.h"

static void print_metric(const struct figure *figure, bool counter, const struct lamina_status *status)
{
        const char *suffix = counter ? "_total" : "";
        uint64_t value = figure_value(figure, status);
        /* Prometheus drops "_total" to find a counter's family, so mounts now need another name. */
        const char *name = !counter && streq(figure->name, "mounts") ? "live_mounts" : figure->name;

        printf("# HELP lamina_%s%s %s.\n", name, suffix, figure->help);
        printf("# TYPE lamina_%s%s %s\n", name, suffix, counter ? "counter" : "gauge");
        printf("lamina_%s%s ", name, suffix);
        if (figure->usec)
                printf("%" PRIu64 ".%06" PRIu64 "\n", value / USEC_PER_SEC, value % USEC_PER_SEC);
        else
                printf("%" PRIu64 "\n", value);
}

static int run(struct cli *cli)
{
        static const struct figure segment = { "segment_bytes", "Size of the shared segment",
                                               offsetof(struct lamina_status, segment_size), false };
        struct lamina_status status = { .struct_size = sizeof(status) };

        if (cli_open_store(cli) != 0)
                return EXIT_FAILURE;
        if (lamina_store_status(cli->store, &status) < 0)
                return fail_library();
        if (cli->json) {
                status_print_json(cli->store, &status);
                return 0;
        }

        for (const struct figure *figure = gauges; figure->name; figure++)
                print_metric(figure, false, &status);
        print_metric(&segment, false, &status);
        for (const struct figure *figure = counters; figure->name; figure++)
                print_metric(figure, true, &status);
        return 0;
}

static const struct example examples[] = {
        { "Write a file for node_exporter's textfile collector",
          "laminactl metrics >lamina.new && mv lamina.new lamina.prom" },
        {},
};

static const struct command command = {
        .name = "metrics",
        .topic = TOPIC_QUERIES,
        .summary = "Print the store's figures for Prometheus",
        .description = "Counters start from 0 when the segment is built, as after a reboot. With --json the "
                       "result is that of status.",
        .examples = examples,
        .run = run,
};
REGISTER_COMMAND(command)
