/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The load behind ./run: service-load fill|cycle|volatile-cycle|properties|calls|job COUNT [bus]
 * Uses the store $LAMINA_ROOT, its image "base", and the bus $LAMINA_BUS. Prints the seconds that it took.
 * With "bus", it expects to go through the service, as it does from another PID namespace.
 * "job" is one cycle on a layer named COUNT, which prints a line when mounted, and then waits for its input
 * to end.
 */
#include <err.h>
#include <lamina.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <systemd/sd-bus.h>
#include <time.h>

#define N_THREADS 100

struct load {
        lamina_store *store;
        void (*step)(const struct load *load, const char *name);
        uint64_t create_flags;
        bool pauses;
        const char *prefix;
        unsigned long count;
        atomic_ulong next;
};

static void check(int result)
{
        if (result < 0)
                errx(EXIT_FAILURE, "%s", lamina_last_error());
}

static void create(const struct load *load, const char *name, lamina_layer **ret)
{
        const struct lamina_create_options options = { sizeof(options), .flags = load->create_flags };

        check(lamina_create(load->store, name, "base", &options, ret));
}

static void fill_step(const struct load *load, const char *name)
{
        create(load, name, NULL);
}

static void cycle_step(const struct load *load, const char *name)
{
        char path[LAMINA_PATH_SIZE + 8];
        lamina_mountpoint *mountpoint;
        lamina_layer *layer;
        FILE *file;

        create(load, name, &layer);
        check(lamina_mount(layer, NULL, &mountpoint));

        (void) snprintf(path, sizeof(path), "%s/file", lamina_mountpoint_path(mountpoint));
        file = fopen(path, "we");
        if (!file || fputs(name, file) < 0 || fclose(file) != 0)
                err(EXIT_FAILURE, "cannot write %s", path);

        if (load->pauses && (puts("mounted") < 0 || fflush(stdout) != 0 || getchar() != EOF))
                errx(EXIT_FAILURE, "cannot pause");

        check(lamina_unmount(mountpoint, 0));
        check(lamina_release(layer));
        check(lamina_remove(load->store, name, NULL));
}

static void *work(void *argument)
{
        struct load *load = argument;
        char name[64];

        for (unsigned long i; (i = atomic_fetch_add(&load->next, 1)) < load->count;) {
                (void) snprintf(name, sizeof(name), "%s-%lu-%lu", load->prefix, load->count, i);
                load->step(load, name);
        }
        return NULL;
}

static void run_threads(struct load *load)
{
        pthread_t threads[N_THREADS];

        for (size_t i = 0; i < N_THREADS; i++)
                if (pthread_create(&threads[i], NULL, work, load) != 0)
                        errx(EXIT_FAILURE, "cannot start a thread");
        for (size_t i = 0; i < N_THREADS; i++)
                pthread_join(threads[i], NULL);
        check(lamina_store_drain(load->store));
}

/* Those of the base layer, which is the hard case: all the others are its children. */
static void read_properties(const struct load *load)
{
        struct lamina_info info = { .struct_size = sizeof(info) };
        sd_bus *bus = NULL;
        char path[64];
        int r;

        check(lamina_stat(load->store, "base", &info));
        (void) snprintf(path, sizeof(path), LAMINA_BUS_PATH "/layer/%llu", (unsigned long long) info.id);

        r = sd_bus_open_user(&bus);
        for (unsigned long i = 0; i < load->count && r >= 0; i++)
                r = sd_bus_call_method(bus, LAMINA_BUS_NAME, path, "org.freedesktop.DBus.Properties",
                                       "GetAll", NULL, NULL, "s", "org.lamina.Layer1");
        if (r < 0)
                errx(EXIT_FAILURE, "cannot read the properties of %s: %s", path, strerror(-r));
        sd_bus_unref(bus);
}

/* One after another, as a small client makes them. */
static void make_calls(const struct load *load)
{
        for (unsigned long i = 0; i < load->count; i += 2) {
                create(load, "call", NULL);
                check(lamina_remove(load->store, "call", NULL));
        }
}

int main(int argc, char **argv)
{
        struct lamina_status status = { .struct_size = sizeof(status) };
        struct load load = { 0 };
        struct timespec start, end;

        if (argc < 3)
                errx(2, "usage: service-load fill|cycle|volatile-cycle|properties|calls|job COUNT [bus]");

        load.prefix = argv[1];
        load.pauses = strcmp(argv[1], "job") == 0;
        load.count = strtoul(argv[2], NULL, 10);
        load.step = strcmp(argv[1], "fill") == 0 ? fill_step : cycle_step;
        load.create_flags = strcmp(argv[1], "cycle") == 0 ? 0 : LAMINA_CREATE_VOLATILE;
        check(lamina_store_open(NULL, NULL, &load.store));
        check(lamina_store_status(load.store, &status));
        if (!(status.flags & LAMINA_STATUS_BUS) != (argc == 3))
                errx(EXIT_FAILURE, "this client %s through the service", argc == 3 ? "goes" : "does not go");

        clock_gettime(CLOCK_MONOTONIC, &start);
        if (strcmp(argv[1], "properties") == 0)
                read_properties(&load);
        else if (strcmp(argv[1], "calls") == 0)
                make_calls(&load);
        else if (load.pauses)
                cycle_step(&load, argv[2]);
        else
                run_threads(&load);
        clock_gettime(CLOCK_MONOTONIC, &end);

        printf("%f\n", (double) (end.tv_sec - start.tv_sec) + (double) (end.tv_nsec - start.tv_nsec) / 1e9);
        lamina_store_close(load.store);
        return EXIT_SUCCESS;
}
