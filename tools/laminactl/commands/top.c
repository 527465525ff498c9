/* SPDX-License-Identifier: Apache-2.0 */
#include <sys/param.h>

#include "layers/monitor.h"

#define SUMMARY_ROWS 15

struct sample {
        struct lamina_status status;
        uint64_t usec;
};

struct frame {
        struct sample before;
        struct sample now;
        struct locks locks;
        struct lamina_client_info *clients;
        size_t n_clients;
};

static void frame_free(struct frame *frame)
{
        locks_free(&frame->locks);
        free(frame->clients);
}

static int take_sample(lamina_store *store, struct sample *ret)
{
        ret->status.struct_size = sizeof(ret->status);
        ret->usec = now_usec(CLOCK_MONOTONIC);
        return lamina_store_status(store, &ret->status) < 0 ? fail_library() : 0;
}

static int frame_load(lamina_store *store, struct frame *frame)
{
        struct lamina_client_info client = { .struct_size = sizeof(client) };
        uint64_t cursor = 0;
        int r;

        if (take_sample(store, &frame->now) || locks_load(store, &frame->locks))
                return EXIT_FAILURE;
        while ((r = lamina_client_next(store, &cursor, &client)) > 0)
                *ARRAY_APPEND(frame->clients, frame->n_clients) = client;
        return r < 0 ? fail_library() : 0;
}

/* Per second; for a time, in seconds a second. */
static double rate(const struct frame *frame, const struct figure *figure)
{
        uint64_t before = figure_value(figure, &frame->before.status);
        uint64_t now = figure_value(figure, &frame->now.status);
        double seconds = (double) (frame->now.usec - frame->before.usec) / USEC_PER_SEC;

        return (double) (now - MIN(before, now)) / (figure->usec ? USEC_PER_SEC : 1) / seconds;
}

static void print_json(const struct frame *frame)
{
        struct json json = { .one_line = true };

        json_begin_object(&json, NULL);
        json_time(&json, "time", now_usec(CLOCK_REALTIME));
        for (const struct figure *figure = gauges; figure->name; figure++)
                json_number(&json, figure->name, figure_value(figure, &frame->now.status));
        json_begin_object(&json, "rates");
        for (const struct figure *figure = counters; figure->name; figure++)
                json_real(&json, figure->name, rate(frame, figure));
        json_end_object(&json);

        locks_write_json(&json, "locks", &frame->locks);
        json_begin_array(&json, "attached");
        for (size_t i = 0; i < frame->n_clients; i++) {
                json_begin_object(&json, NULL);
                json_number(&json, "pid", frame->clients[i].pid);
                json_number(&json, "uid", frame->clients[i].uid);
                json_string(&json, "command", frame->clients[i].command);
                json_time(&json, "since", frame->clients[i].attached_usec);
                json_end_object(&json);
        }
        json_end_array(&json);
        json_end_object(&json);
}

static void print_rates(const struct frame *frame)
{
        _cleanup_(table_free) struct table table = {
                .titles = { "ACTIVITY", ">A SECOND", ">TOTAL", "  ACTIVITY", ">A SECOND", ">TOTAL" },
        };
        size_t n = 0, half;

        while (counters[n].name)
                n++;
        half = n / 2;
        for (size_t i = 0; i < 2 * half; i++) {
                const struct figure *figure = &counters[i / 2 + i % 2 * half];
                double total = (double) figure_value(figure, &frame->now.status);

                table_addf(&table, "%s%s", i % 2 ? "  " : "", figure->name);
                table_addf(&table, "%.*f", figure->usec ? 3 : 1, rate(frame, figure));
                table_addf(&table, "%.*f", figure->usec ? 3 : 0, figure->usec ? total / USEC_PER_SEC : total);
        }
        table_print(&table);
}

static void print_clients(const struct frame *frame, size_t max_rows)
{
        _cleanup_(table_free) struct table table = { .titles = { ">PID", ">UID", "COMMAND", "ATTACHED" } };

        for (size_t i = 0; i < frame->n_clients && i < max_rows; i++) {
                table_addf(&table, "%" PRIu64, frame->clients[i].pid);
                table_addf(&table, "%" PRIu64, frame->clients[i].uid);
                table_add(&table, frame->clients[i].command);
                table_add(&table, FORMAT_AGE(frame->clients[i].attached_usec));
        }
        table_print(&table);
}

static void print_gauges(const struct lamina_status *status)
{
        for (const struct figure *figure = gauges; figure->name; figure++) {
                uint64_t value = figure_value(figure, status);
                int length = (int) strlen(figure->name);

                if (value == 1 && figure->name[length - 1] == 's')
                        length--;
                printf("%" PRIu64 " %.*s%s", value, length, figure->name, figure[1].name ? ", " : "\n\n");
        }
}

static void print_screen(lamina_store *store, const struct frame *frame)
{
        size_t spare = SIZE_MAX, n_locks;
        unsigned columns, rows;

        if (is_terminal(stdout)) {
                terminal_size(stdout, &columns, &rows);
                spare = MAX(rows, SUMMARY_ROWS + 4) - SUMMARY_ROWS - 2;
                fputs("\033[H\033[J", stdout);
        }

        printf("%.19sZ  ", FORMAT_TIMESTAMP(now_usec(CLOCK_REALTIME)));
        print_line(lamina_store_root(store));
        print_gauges(&frame->now.status);
        print_rates(frame);

        n_locks = MIN(frame->locks.n, spare / 2);
        if (n_locks > 0) {
                putchar('\n');
                locks_print(&frame->locks, n_locks);
        }
        putchar('\n');
        print_clients(frame, spare - n_locks);
        if (!is_terminal(stdout))
                putchar('\n');
}

static int run(struct cli *cli)
{
        uint64_t interval = USEC_PER_SEC, left = UINT64_MAX;
        struct sample last = {};

        if (option_duration(cli, "interval", &interval) || option_number(cli, "count", 1, UINT32_MAX, &left))
                return EXIT_USAGE;
        if (interval < 1000)
                return fail_usage(cli, "--interval is less than 1ms");
        if (cli_open_store(cli) || take_sample(cli->store, &last))
                return EXIT_FAILURE;

        /* So that a screen is drawn in one write. */
        setvbuf(stdout, NULL, _IOFBF, 0);
        for (; left > 0 && fflush(stdout) == 0; left--) {
                const struct timespec pause = { (time_t) (interval / USEC_PER_SEC),
                                                (long) (interval % USEC_PER_SEC * 1000) };
                _cleanup_(frame_free) struct frame frame = { .before = last };

                nanosleep(&pause, NULL);
                if (frame_load(cli->store, &frame) != 0)
                        return EXIT_FAILURE;
                if (cli->json)
                        print_json(&frame);
                else
                        print_screen(cli->store, &frame);
                last = frame.now;
        }
        return 0;
}

static const struct cli_option options[] = {
        { "interval", 'i', "TIME", "Time between updates (default 1s)" },
        { "count", 'n', "N", "Stop after N updates" },
        {},
};

static const struct example examples[] = {
        { "Take three samples for a log", "laminactl top --json --interval 100ms --count 3" },
        {},
};

static const struct command command = {
        .name = "top",
        .topic = TOPIC_QUERIES,
        .summary = "Watch rates, clients, mounts and lock waits",
        .description =
                "On a terminal the screen is redrawn until Ctrl-C. Elsewhere one report follows another, with "
                "--json one a line.",
        .options = { options },
        .examples = examples,
        .run = run,
};
REGISTER_COMMAND(command)
