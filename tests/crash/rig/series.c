/* SPDX-License-Identifier: Apache-2.0 */
#include "rig/series.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>
#include <time.h>

#include "rig/disk.h"
#include "rig/workload.h"

/* A round has this many kills with no cut between them, and then its share of the cuts. */
#define KILLS_PER_ROUND 50

struct run {
        const struct series *series;
        struct workload *workload;
        struct image_workload *images;
        struct world world;
        struct disk disk;
        unsigned n_kills, n_cuts;
};

static unsigned cpu_msec(void)
{
        return (unsigned) (clock() / (CLOCKS_PER_SEC / 1000));
}

static void kill_some(struct run *run, unsigned n)
{
        const struct series *series = run->series;

        (void) snprintf(trial_name, sizeof(trial_name), "seed %u, %s, %s, after %u kills and %u cuts",
                        series->seed, series->form ?: "default", series->filesystem, run->n_kills,
                        run->n_cuts);
        workload_run(run->workload, &run->world, n);
        run->n_kills += n;
        series->totals->n_kills += n;
}

static void kill_and_cut(struct run *run)
{
        unsigned began;

        kill_some(run, KILLS_PER_CUT);

        began = cpu_msec();
        disk_cut_world(&run->disk, &run->world, run->n_cuts++);
        workload_verify(run->workload, &run->world, true);
        run->series->totals->cuts_msec += cpu_msec() - began;
        run->series->totals->n_cuts++;
}

static void prepare(struct run *run)
{
        const struct series *series = run->series;
        uint64_t form;

        require_system(setenv("LAMINA_LAYER_FORM", series->form ?: "", 1));
        world_init(&run->world);
        disk_init_sized(&run->disk, series->filesystem, run->world.disk, 128);

        run->workload = workload_new();
        run->images = image_workload_new(&series->totals->actions);
        workload_extend(run->workload, series->seed, run->images);
        workload_prepare(&run->world);

        require_ok(lamina_get_setting(run->world.store, "layer-form", &form));
        require(!series->form || (form == LAMINA_FORM_SHARED) == (strcmp(series->form, "shared") == 0),
                "this kernel cannot mount the shared form");
}

void series_run(const struct series *series)
{
        const unsigned n_apart = series->n_kills - MIN(series->n_kills, series->n_cuts * KILLS_PER_CUT);
        const unsigned n_rounds = MAX(howmany(n_apart, KILLS_PER_ROUND), 1);
        struct run run = { .series = series };

        prepare(&run);

        /* The last round has no cut after it, which would wipe its leftovers from the segment. */
        for (unsigned round = 1; round <= n_rounds; round++) {
                while (run.n_cuts < series->n_cuts * round / n_rounds)
                        kill_and_cut(&run);

                kill_some(&run, n_apart * round / n_rounds - n_apart * (round - 1) / n_rounds);
                workload_verify(run.workload, &run.world, false);

                /* The disk alone must say the same. */
                if (round % 5 == 0 && round < n_rounds) {
                        world_rebuild(&run.world);
                        workload_verify(run.workload, &run.world, false);
                }
        }

        if (series->tamper) {
                series->tamper(run.images, run.world.store);
                workload_verify(run.workload, &run.world, false);
        }

        image_workload_finish(run.world.store);
        require_nothing_leaked(&run.world);
        series->totals->n_changes += workload_acknowledged(run.workload);
}
