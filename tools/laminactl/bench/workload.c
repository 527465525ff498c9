/* SPDX-License-Identifier: Apache-2.0 */
#include <ftw.h>

#include "bench/pool.h"

/* Reading the clock takes as long as a lookup, so only one in so many is timed. */
#define LOOKUP_SAMPLING 61

const char *const phase_names[N_PHASES] = { "import", "create", "lookup", "mixed", "remove", "cycle" };

struct workload {
        const struct settings *settings;
        lamina_store *store;
        struct pool *pool;
        char (*first)[NAME_SIZE];
        char (*shuffled)[NAME_SIZE]; /* the same names */
        char (*second)[NAME_SIZE];
        char (*third)[NAME_SIZE];
};

static void *make_names(const char *prefix, uint64_t n)
{
        char(*names)[NAME_SIZE] = allocate(n, NAME_SIZE);

        for (uint64_t i = 0; i < n; i++)
                snprintf(names[i], NAME_SIZE, "%s-%" PRIu64, prefix, i);
        return names;
}

static void shuffle(char (*names)[NAME_SIZE], uint64_t n)
{
        unsigned short seed[3] = { 1, 2, 3 };
        char spare[NAME_SIZE];

        for (uint64_t i = 1; i < n; i++) {
                uint64_t j = (uint64_t) nrand48(seed) % (i + 1);

                memcpy(spare, names[i], NAME_SIZE);
                memmove(names[i], names[j], NAME_SIZE);
                memcpy(names[j], spare, NAME_SIZE);
        }
}

static int compare_latencies(const void *left, const void *right)
{
        return COMPARE(*(const uint64_t *) left, *(const uint64_t *) right);
}

static void set_percentiles(struct result *result, uint64_t *latencies, size_t n)
{
        ARRAY_SORT(latencies, n, compare_latencies);
        result->p50_nsec = latencies[(n * 50 - 1) / 100];
        result->p99_nsec = latencies[(n * 99 - 1) / 100];
}

static int run_import(const struct workload *workload, struct result *result)
{
        const struct settings *settings = workload->settings;
        struct lamina_import_options options = {
                .struct_size = sizeof(options),
                .flags = settings->import_flags,
                .tag = BASE_TAG,
                .progress = progress_report, /* without bars: only to be cancelled */
        };
        _cleanup_close_ int fd = base_layer_open(settings->layer);
        uint64_t began = now_nsec(), took;

        if (fd < 0)
                return fail_errno(fd, "cannot open \"%s\"",
                                  settings->layer ? settings->layer : "the base layer");
        if (lamina_import(workload->store, fd, &options, NULL) < 0 || lamina_store_drain(workload->store) < 0)
                return fail_library();

        took = now_nsec() - began;
        *result = (struct result){ 1, took, took, took };
        return 0;
}

static int run_lookups(const struct workload *workload, struct result *result)
{
        const struct settings *settings = workload->settings;
        _cleanup_free_ uint64_t *latencies =
                allocate(settings->n_lookups / LOOKUP_SAMPLING + 1, sizeof(uint64_t));
        struct lamina_info info = { .struct_size = sizeof(info) };
        uint64_t began = now_nsec();
        size_t n_samples = 0;

        for (uint64_t i = 0; i < settings->n_lookups; i++) {
                uint64_t sample = i % LOOKUP_SAMPLING == 0 ? now_nsec() : 0;

                if (lamina_stat(workload->store, workload->first[i % settings->n_layers], &info) < 0)
                        return fail_library();
                if (sample != 0)
                        latencies[n_samples++] = now_nsec() - sample;
        }

        result->nsec = now_nsec() - began;
        result->n_operations = settings->n_lookups;
        set_percentiles(result, latencies, n_samples);
        return 0;
}

static int run_tasks(const struct workload *workload, struct task one, struct task other,
                     struct result *result)
{
        unsigned n_tasks = other.operation ? 2 : 1;
        uint64_t *latencies;

        if (pool_run(workload->pool, (struct task[]){ one, other }, n_tasks, &result->nsec, &latencies) != 0)
                return EXIT_FAILURE;
        result->n_operations = n_tasks * workload->settings->n_layers;
        set_percentiles(result, latencies, result->n_operations);
        return 0;
}

static int run_phase(const struct workload *workload, enum phase phase, struct result *result)
{
        const struct task none = {};
        void *remaining = workload->settings->wanted[PHASE_MIXED] ? workload->second : workload->first;

        /* So that no phase pays for what was written before it. */
        sync();

        switch (phase) {
        case PHASE_IMPORT:
                return run_import(workload, result);
        case PHASE_CREATE:
                return run_tasks(workload, (struct task){ operation_create, workload->first }, none, result);
        case PHASE_LOOKUP:
                return run_lookups(workload, result);
        case PHASE_MIXED:
                return run_tasks(workload, (struct task){ operation_remove, workload->shuffled },
                                 (struct task){ operation_create, workload->second }, result);
        case PHASE_REMOVE:
                return run_tasks(workload, (struct task){ operation_remove, remaining }, none, result);
        default:
                return run_tasks(workload, (struct task){ operation_cycle, workload->third }, none, result);
        }
}

static bool is_needed(const bool *wanted, enum phase phase)
{
        if (phase == PHASE_CREATE || phase == PHASE_REMOVE)
                return wanted[PHASE_CREATE] || wanted[PHASE_LOOKUP] || wanted[PHASE_MIXED] ||
                       wanted[PHASE_REMOVE];
        return phase == PHASE_IMPORT || wanted[phase];
}

static int find_touched(const char *path, const struct stat *status, int type, struct FTW *place)
{
        (void) status;
        (void) type;
        return streq(path + place->base, TOUCHED_NAME) ? fail("the benchmark left \"%s\" behind", path) : 0;
}

/* Nothing is reaped first: the workers must have cleaned up after themselves. */
static int check_nothing_is_left(const struct workload *workload)
{
        struct lamina_status status = { .struct_size = sizeof(status) };
        int r;

        if (lamina_remove(workload->store, BASE_TAG, NULL) < 0 || lamina_store_drain(workload->store) < 0 ||
            lamina_store_status(workload->store, &status) < 0)
                return fail_library();
        if (status.n_layers || status.n_mounts || status.n_handles || status.n_pending)
                return fail("the benchmark left %" PRIu64 " layers, %" PRIu64 " mounts, %" PRIu64
                            " handles and %" PRIu64 " pending objects behind",
                            status.n_layers, status.n_mounts, status.n_handles, status.n_pending);

        r = nftw(workload->settings->root, find_touched, 16, FTW_PHYS);
        return r < 0 ? fail_errno(errno, "cannot search the scratch store") : r;
}

int workload_run(const struct settings *settings, struct result results[N_PHASES])
{
        struct workload workload = { .settings = settings };
        int r;

        if (lamina_store_open(settings->root, &settings->store_options, &workload.store) < 0)
                return fail_library();
        workload.first = make_names("first", settings->n_layers);
        workload.shuffled = make_names("first", settings->n_layers);
        workload.second = make_names("second", settings->n_layers);
        workload.third = make_names("third", settings->n_layers);
        shuffle(workload.shuffled, settings->n_layers);

        r = pool_start(settings, workload.store, settings->wanted[PHASE_MIXED] ? 2 : 1, &workload.pool);
        for (enum phase phase = 0; r == 0 && phase < N_PHASES; phase++)
                if (is_needed(settings->wanted, phase))
                        r = cancel_signal() ? EXIT_FAILURE : run_phase(&workload, phase, &results[phase]);
        r |= pool_stop(workload.pool);
        if (r == 0)
                r = check_nothing_is_left(&workload);

        lamina_store_close(workload.store);
        free(workload.first);
        free(workload.shuffled);
        free(workload.second);
        free(workload.third);
        return r;
}
