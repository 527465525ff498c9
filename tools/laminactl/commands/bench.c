/* SPDX-License-Identifier: Apache-2.0 */
#include "bench/bench.h"

#include <libgen.h>

#include "job/namespace.h"

static int add_phases(const struct cli *cli, const char *list, bool wanted[N_PHASES])
{
        _cleanup_free_ char *copy = format_string("%s", list);

        for (char *rest = copy; rest;) {
                const char *name = strsep(&rest, ",");
                enum phase phase = 0;

                while (phase < N_PHASES && !streq(name, phase_names[phase]))
                        phase++;
                if (phase == N_PHASES)
                        return fail_usage(cli, "unknown phase \"%s\"", name);
                wanted[phase] = true;
        }
        return 0;
}

static int parse_phases(const struct cli *cli, bool wanted[N_PHASES])
{
        const char *list;
        int r = 0;

        for (enum phase phase = 0; phase < N_PHASES; phase++)
                wanted[phase] = !option_given(cli, "phases");
        for (size_t cursor = 0; r == 0 && (list = option_next(cli, "phases", &cursor));)
                r = add_phases(cli, list, wanted);
        return r;
}

static int parse_settings(const struct cli *cli, struct settings *ret)
{
        *ret = (struct settings){
                .store_options = cli->store_options,
                .layer = option_value(cli, "layer"),
                .n_layers = 1000,
                .n_workers = 100,
                .n_lookups = 100000,
                .import_flags = option_given(cli, "no-sync") ? LAMINA_IMPORT_NO_SYNC : 0,
                .create_flags = option_given(cli, "volatile") ? LAMINA_CREATE_VOLATILE : 0,
                .mount_flags = option_given(cli, "detached") ? LAMINA_MOUNT_DETACHED : 0,
                .threads = option_given(cli, "threads"),
        };
        ret->store_options.flags |= LAMINA_STORE_DIRECT;

        if (option_given(cli, "bus"))
                return fail_usage(cli, "--bus does not apply: the scratch store has no service");
        if (option_number(cli, "layers", 1, 10000000, &ret->n_layers) ||
            option_number(cli, "workers", 1, 2000, &ret->n_workers) ||
            option_number(cli, "lookups", 1, 1000000000, &ret->n_lookups))
                return EXIT_USAGE;
        return parse_phases(cli, ret->wanted);
}

/* For free(). */
static char *scratch_parent(const struct cli *cli)
{
        _cleanup_free_ char *root = cli->root ? format_string("%s", cli->root) : NULL;
        const char *directory = option_value(cli, "directory");

        if (!directory)
                directory = root ? dirname(root) : getenv("TMPDIR");
        return format_string("%s", directory && *directory ? directory : "/var/tmp");
}

static int run(struct cli *cli)
{
        _cleanup_free_ char *parent = scratch_parent(cli);
        _cleanup_free_ char *root = format_string("%s/lamina-bench-XXXXXX", parent);
        struct result results[N_PHASES] = {};
        struct settings settings;
        int r;

        r = parse_settings(cli, &settings);
        if (r != 0)
                return r;

        cancel_on_signals();
        if (enter_private_mounts() != 0)
                return EXIT_FAILURE;
        settings.root = mkdtemp(root);
        if (!settings.root)
                return fail_errno(errno, "cannot make a scratch store in \"%s\"", parent);

        r = workload_run(&settings, results);
        /* The directory is still empty if the store could not be made. */
        if (rmdir(root) < 0 && lamina_store_destroy(root) < 0)
                r = fail_library();
        if (r == 0)
                report_print(&settings, results, cli->json);
        return r;
}

static const struct cli_option options[] = {
        { "layer", 0, "FILE", "Use this tar as the base layer, instead of a tiny one" },
        { "directory", 'd', "DIR",
          "Make the scratch store in DIR (default: beside --root, else $TMPDIR or /var/tmp)" },
        { "layers", 'n', "N", "Layers in each phase (default 1000)" },
        { "workers", 'w', "N", "Workers (default 100); the mixed phase has twice as many" },
        { "lookups", 0, "N", "Lookups (default 100000)" },
        { "threads", 't', NULL, "Make the workers threads instead of processes" },
        { "volatile", 0, NULL, "Create volatile layers" },
        { "detached", 0, NULL, "Keep the mounts out of the mount table" },
        { "no-sync", 0, NULL, "Do not flush the import" },
        { "phases", 0, "LIST", "Report only these phases, separated by commas; may be repeated" },
        {},
};

static const struct example examples[] = {
        { "The whole workload on a real base layer", "laminactl bench --layer debian.tar.gz" },
        { "Only the life of short jobs", "laminactl bench --volatile --phases cycle --json" },
        {},
};

static const struct command command = {
        .name = "bench",
        .topic = TOPIC_UPKEEP,
        .summary = "Measure a many-container workload in a scratch store",
        .description =
                "The phases are: import the base layer; create layers on it; lookup, by name in one thread; "
                "mixed, which creates as many again while it removes the first in random order; remove the "
                "rest; and cycle, in which each layer is created, mounted, written to, unmounted and removed.\n"
                "A phase ends when the work that it deferred has ended too. The command fails if an "
                "operation does, or if anything is left behind. Your own store is not touched.",
        .options = { options },
        .examples = examples,
        .run = run,
};
REGISTER_COMMAND(command)
