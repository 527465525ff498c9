/* SPDX-License-Identifier: Apache-2.0 */
#include "bench/bench.h"

static double rate_of(const struct result *result)
{
        return (double) result->n_operations * 1e9 / (double) result->nsec;
}

static void add_time(struct table *table, uint64_t nsec)
{
        if (nsec < 1000)
                table_addf(table, "%" PRIu64 " ns", nsec);
        else if (nsec < 1000000)
                table_addf(table, "%.1f us", (double) nsec / 1e3);
        else
                table_addf(table, "%.1f ms", (double) nsec / 1e6);
}

static void print_table(const struct settings *settings, const struct result *results)
{
        _cleanup_(table_free) struct table table = {
                .titles = { "PHASE", ">OPERATIONS", ">TIME", ">A SECOND", ">P50", ">P99" },
        };

        printf("%" PRIu64 " %s layers, %" PRIu64 " %s, on ", settings->n_layers,
               settings->create_flags & LAMINA_CREATE_VOLATILE ? "volatile" : "durable", settings->n_workers,
               settings->threads ? "threads" : "processes");
        print_line(settings->layer ? settings->layer : "a base layer of one directory");
        putchar('\n');

        for (enum phase phase = 0; phase < N_PHASES; phase++) {
                const struct result *result = &results[phase];

                if (!settings->wanted[phase])
                        continue;
                table_add(&table, phase_names[phase]);
                table_addf(&table, "%" PRIu64, result->n_operations);
                table_addf(&table, "%.1f ms", (double) result->nsec / 1e6);
                table_addf(&table, "%.*f", rate_of(result) < 100, rate_of(result));
                add_time(&table, result->p50_nsec);
                add_time(&table, result->p99_nsec);
        }
        table_print(&table);
}

static void print_json(const struct settings *settings, const struct result *results)
{
        struct json json = {};

        json_begin_object(&json, NULL);
        json_string(&json, "layer", settings->layer);
        json_number(&json, "layers", settings->n_layers);
        json_number(&json, "workers", settings->n_workers);
        json_bool(&json, "threads", settings->threads);
        json_bool(&json, "volatile", settings->create_flags & LAMINA_CREATE_VOLATILE);
        json_bool(&json, "detached", settings->mount_flags & LAMINA_MOUNT_DETACHED);
        json_bool(&json, "no_sync", settings->import_flags & LAMINA_IMPORT_NO_SYNC);

        json_begin_object(&json, "phases");
        for (enum phase phase = 0; phase < N_PHASES; phase++) {
                const struct result *result = &results[phase];

                if (!settings->wanted[phase])
                        continue;
                json_begin_object(&json, phase_names[phase]);
                json_number(&json, "operations", result->n_operations);
                json_real(&json, "ms", (double) result->nsec / 1e6);
                json_real(&json, "per_second", rate_of(result));
                json_real(&json, "p50_ms", (double) result->p50_nsec / 1e6);
                json_real(&json, "p99_ms", (double) result->p99_nsec / 1e6);
                json_end_object(&json);
        }
        json_end_object(&json);
        json_end_object(&json);
}

void report_print(const struct settings *settings, const struct result results[N_PHASES], bool as_json)
{
        if (as_json)
                print_json(settings, results);
        else
                print_table(settings, results);
}
