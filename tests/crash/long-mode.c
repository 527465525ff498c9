/* SPDX-License-Identifier: Apache-2.0 */
/* The long mode: many series of kills and power cuts, a few at a time. tools/check-crashes runs it. */
#include <err.h>
#include <errno.h>
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "rig/faults.h"
#include "rig/remote-images.h"
#include "rig/series.h"
#include "support/workers.h"

#define KILLS_PER_SERIES 1000

static const char usage[] =
        "Usage: tools/check-crashes [OPTION...]\n"
        "\n"
        "Kills clients and cuts the power under a workload of all operations, in series of 1,000 kills.\n"
        "Each series has a new store and the next seed, which also chooses its form and its filesystem.\n"
        "\n"
        "  --kills N          in all; by default 100000\n"
        "  --cuts N           in all, at most one for 5 kills; by default one for 10\n"
        "  --seed N           of the first series; by default 1\n"
        "  --form FORM        only shared, or only directory\n"
        "  --filesystem TYPE  only ext4, or only xfs\n"
        "  --jobs N           series at once; by default 2 for each processor\n"
        "  --without-flushes  leave out the library's flushes, to see the run fail\n";

struct plan {
        unsigned n_kills, n_cuts, seed, n_jobs, n_series;
        const char *form, *filesystem;
        bool without_flushes;
        struct series_totals *totals;
};

static unsigned number_of(const char *text)
{
        char *end;
        const unsigned long number = strtoul(text, &end, 10);

        if (end == text || *end || number > 1000000000)
                errx(2, "\"%s\" is not a number up to a billion", text);
        return (unsigned) number;
}

static const char *one_of(const char *text, const char *first, const char *second)
{
        if (strcmp(text, first) != 0 && strcmp(text, second) != 0)
                errx(2, "\"%s\" is neither %s nor %s", text, first, second);
        return text;
}

static void parse(int argc, char **argv, struct plan *plan)
{
        static const struct option options[] = {
                { "kills", required_argument, NULL, 'k' },
                { "cuts", required_argument, NULL, 'c' },
                { "seed", required_argument, NULL, 's' },
                { "form", required_argument, NULL, 'f' },
                { "filesystem", required_argument, NULL, 't' },
                { "jobs", required_argument, NULL, 'j' },
                { "without-flushes", no_argument, NULL, 'w' },
                { "help", no_argument, NULL, 'h' },
                { 0 },
        };

        *plan = (struct plan){
                .n_kills = 100000, .n_cuts = UINT_MAX, .seed = 1, .n_jobs = 2 * sysconf(_SC_NPROCESSORS_ONLN)
        };
        for (int option; (option = getopt_long(argc, argv, "h", options, NULL)) >= 0;)
                switch (option) {
                case 'k':
                        plan->n_kills = number_of(optarg);
                        break;
                case 'c':
                        plan->n_cuts = number_of(optarg);
                        break;
                case 's':
                        plan->seed = number_of(optarg);
                        break;
                case 'f':
                        plan->form = one_of(optarg, "shared", "directory");
                        break;
                case 't':
                        plan->filesystem = one_of(optarg, "ext4", "xfs");
                        break;
                case 'j':
                        plan->n_jobs = number_of(optarg);
                        break;
                case 'w':
                        plan->without_flushes = true;
                        break;
                default:
                        (void) fputs(usage, option == 'h' ? stdout : stderr);
                        exit(option == 'h' ? 0 : 2);
                }

        if (plan->n_cuts == UINT_MAX)
                plan->n_cuts = plan->n_kills / 10;
        if (optind < argc || plan->n_kills == 0 || plan->n_jobs == 0 ||
            plan->n_cuts > plan->n_kills / KILLS_PER_CUT) {
                (void) fputs(usage, stderr);
                exit(2);
        }
        plan->n_series = howmany(plan->n_kills, KILLS_PER_SERIES);
}

static unsigned share(const struct plan *plan, uint64_t total, unsigned index)
{
        return total * (index + 1) / plan->n_series - total * index / plan->n_series;
}

static void run_series(void *userdata, unsigned index)
{
        static struct faults no_flushes = { .skip_table_flushes = true, .skip_tree_flushes = true };
        const struct plan *plan = userdata;
        const unsigned seed = plan->seed + index;

        faults = plan->without_flushes ? &no_flushes : NULL;
        series_run(&(struct series){
                .seed = seed,
                .form = plan->form
                                ?: seed % 2 ? "shared"
                                            : "directory",
                .filesystem = plan->filesystem
                                      ?: seed / 2 % 2 ? "xfs"
                                                      : "ext4",
                .n_kills = share(plan, plan->n_kills, index),
                .n_cuts = share(plan, plan->n_cuts, index),
                .totals = plan->totals,
        });
}

/* Returns how many failed. The others go on, since each failure tells something. */
static unsigned run_all(struct plan *plan, pid_t registry)
{
        const time_t began = time(NULL);
        unsigned n_started = 0, n_failed = 0;

        for (unsigned n_ended = 1; n_ended <= plan->n_series; n_ended++) {
                int status = 0;

                while (n_started < plan->n_series && n_started + 1 - n_ended < plan->n_jobs)
                        child_start(run_series, plan, n_started++);

                require(wait(&status) != registry, "the registry has ended");
                n_failed += status != 0;
                printf("%5lld s: %u of %u series, %u failed; %u kills, %u cuts\n",
                       (long long) (time(NULL) - began), n_ended, plan->n_series, n_failed,
                       plan->totals->n_kills, plan->totals->n_cuts);
        }
        return n_failed;
}

static void print_totals(const struct series_totals *totals)
{
        const struct action_counts *actions = &totals->actions;
        const double for_cuts = totals->cuts_msec / 1e3;
        struct rusage used;
        double seconds;

        printf("\n%-12s %9s %9s\n", "", "done", "killed in");
        for (enum action action = 0; action < N_ACTIONS; action++)
                printf("%-12s %9u %9u\n", action_name(action), actions->done[action],
                       actions->killed[action]);
        printf("%-12s %9u\n\n%u pulls were partial, %u streams were mounted before they were whole, and prunes took %u images.\n",
               "others", totals->n_changes, actions->n_partial, actions->n_early, actions->n_evicted);

        require_system(getrusage(RUSAGE_CHILDREN, &used));
        seconds = (double) (used.ru_utime.tv_sec + used.ru_stime.tv_sec) +
                  (double) (used.ru_utime.tv_usec + used.ru_stime.tv_usec) / 1e6;
        printf("CPU, less the kernel's threads: %.1f s for 1,000 kills, and %.1f s more for 100 cuts.\n",
               (seconds - for_cuts) * 1000 / MAX(totals->n_kills, 1),
               for_cuts * 100 / MAX(totals->n_cuts, 1));
}

/* A run that never interrupted an action has shown nothing about it. */
static unsigned count_untried(const struct plan *plan)
{
        unsigned n = 0;

        for (enum action action = 0; plan->n_series > 1 && action < N_ACTIONS; action++)
                if (plan->totals->actions.done[action] == 0 || plan->totals->actions.killed[action] == 0) {
                        warnx("no %s was both finished and interrupted", action_name(action));
                        n++;
                }

        if (plan->n_series > 1 && (!plan->form || strcmp(plan->form, "shared") == 0) &&
            (plan->totals->actions.n_partial == 0 || plan->totals->actions.n_early == 0)) {
                warnx("no pull was partial, or no stream was mounted before it was whole");
                n++;
        }
        return n;
}

int main(int argc, char **argv)
{
        struct plan plan;
        unsigned n_failed;
        pid_t registry;

        parse(argc, argv, &plan);
        plan.totals = shared_memory(sizeof(*plan.totals));
        (void) setvbuf(stdout, NULL, _IOLBF, 0);

        registry = remote_images_serve();
        n_failed = run_all(&plan, registry);
        child_kill(registry);

        print_totals(plan.totals);
        if (n_failed > 0)
                errx(1,
                     "%u series failed; --seed N --kills %d runs one again, though never with the same timing",
                     n_failed, KILLS_PER_SERIES);
        if (count_untried(&plan) > 0)
                return 1;

        printf("Nothing was lost or leaked in %u kills and %u power cuts.\n", plan.totals->n_kills,
               plan.totals->n_cuts);
        return 0;
}
