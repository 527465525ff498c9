/* SPDX-License-Identifier: Apache-2.0 */
/* The benchmark. Its functions return 0, or say why not and return EXIT_FAILURE. */
#pragma once

#include "laminactl.h"

enum phase {
        PHASE_IMPORT,
        PHASE_CREATE,
        PHASE_LOOKUP,
        PHASE_MIXED,
        PHASE_REMOVE,
        PHASE_CYCLE,
        N_PHASES,
};

extern const char *const phase_names[N_PHASES];

struct settings {
        const char *root; /* of the scratch store */
        struct lamina_store_options store_options;
        const char *layer; /* the base layer's tar; NULL for a tiny one */
        uint64_t n_layers;
        uint64_t n_workers; /* in each team: the mixed phase has two */
        uint64_t n_lookups;
        uint64_t import_flags;
        uint64_t create_flags;
        uint64_t mount_flags;
        bool threads;
        bool wanted[N_PHASES];
};

struct result {
        uint64_t n_operations;
        uint64_t nsec; /* the whole phase, with its deferred work */
        uint64_t p50_nsec;
        uint64_t p99_nsec;
};

/* Runs the wanted phases, and those that they build on. */
int workload_run(const struct settings *settings, struct result results[N_PHASES]);

void report_print(const struct settings *settings, const struct result results[N_PHASES], bool as_json);

/* Opens the base layer's tar, or makes the tiny one. Returns a descriptor or a negative errno. */
int base_layer_open(const char *path);

static inline uint64_t now_nsec(void)
{
        struct timespec now;

        clock_gettime(CLOCK_MONOTONIC, &now);
        return (uint64_t) now.tv_sec * 1000000000 + (uint64_t) now.tv_nsec;
}
