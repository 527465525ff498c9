/* SPDX-License-Identifier: Apache-2.0 */
#include "layers/monitor.h"

#define SPACE(name) offsetof(struct lamina_space, name)

/* Members of struct lamina_space. */
static const struct figure disk[] = {
        { "disk_used_bytes", "Disk that committed layers take", SPACE(size), false },
        { "disk_shared_bytes", "Of that, what more than one image needs", SPACE(shared_size), false },
        { "disk_reclaimable_bytes", "Of that, what prune could free", SPACE(reclaimable_size), false },
        { "disk_saved_bytes", "Disk saved by storing equal files once", SPACE(saved_size), false },
        { "filesystem_size_bytes", "Size of the store's filesystem", SPACE(total_bytes), false },
        { "filesystem_free_bytes", "Free space on the store's filesystem", SPACE(free_bytes), false },
        {},
};

static void print_metric(const struct figure *figure, bool counter, const void *values)
{
        const char *suffix = counter ? "_total" : "";
        uint64_t value = figure_value(figure, values);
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

static void print_text(const struct lamina_status *status, const struct lamina_space *space)
{
        static const struct figure segment = { "segment_bytes", "Size of the shared segment",
                                               offsetof(struct lamina_status, segment_size), false };

        for (const struct figure *figure = gauges; figure->name; figure++)
                print_metric(figure, false, status);
        print_metric(&segment, false, status);
        for (const struct figure *figure = disk; space && figure->name; figure++)
                print_metric(figure, false, space);
        for (const struct figure *figure = counters; figure->name; figure++)
                print_metric(figure, true, status);
}

static void print_json(lamina_store *store, const struct lamina_status *status,
                       const struct lamina_space *space)
{
        struct json json = {};

        json_begin_object(&json, NULL);
        status_write_json(&json, store, status);
        for (const struct figure *figure = disk; space && figure->name; figure++)
                json_number(&json, figure->name, figure_value(figure, space));
        json_end_object(&json);
}

static int run(struct cli *cli)
{
        struct lamina_status status = { .struct_size = sizeof(status) };
        struct lamina_space space = { .struct_size = sizeof(space) };
        const bool with_disk = !option_given(cli, "no-disk");

        if (cli_open_store(cli) != 0)
                return EXIT_FAILURE;
        if (lamina_store_status(cli->store, &status) < 0 ||
            (with_disk && lamina_store_space(cli->store, NULL, NULL, &space) < 0))
                return fail_library();

        if (cli->json)
                print_json(cli->store, &status, with_disk ? &space : NULL);
        else
                print_text(&status, with_disk ? &space : NULL);
        return 0;
}

static const struct cli_option options[] = {
        { "no-disk", 0, NULL, "Leave out the disk's figures, which take as long as du" },
        {},
};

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
                       "result is that of status, and the disk's figures.",
        .options = { options },
        .examples = examples,
        .run = run,
};
REGISTER_COMMAND(command)
