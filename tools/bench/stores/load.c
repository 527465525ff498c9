/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Puts one kind of load on the store $LAMINA_ROOT, from threads, and prints its time and its p99 as JSON.
 * Layers look like an engine's: a name of 64 characters, and a label.
 *
 * Usage: stores-load OPERATION PREFIX COUNT WORKERS PARENT [volatile|memory] [detached] [one-lock] [bus]
 */
#include <err.h>
#include <fcntl.h>
#include <lamina.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define NAME_SIZE 65
#define LOOKUPS 1000000
#define WORKERS_MAX 1000

static lamina_store *store;
static const char *parent;
static char (*names)[NAME_SIZE];
static double *latencies;
static size_t count;
static atomic_size_t next;
static void (*operation)(const char *name);
static uint64_t create_flags;
static struct lamina_mount_options mount_options = { .struct_size = sizeof(mount_options) };
static bool one_lock;
static pthread_mutex_t the_lock = PTHREAD_MUTEX_INITIALIZER;

/* With one-lock, the store behaves as one that queues each call. */
#define CALL(call)                                                                                           \
        do {                                                                                                 \
                if (one_lock)                                                                                \
                        pthread_mutex_lock(&the_lock);                                                       \
                if ((call) < 0)                                                                              \
                        errx(EXIT_FAILURE, "%s", lamina_last_error());                                       \
                if (one_lock)                                                                                \
                        pthread_mutex_unlock(&the_lock);                                                     \
        } while (0)

static double now_ms(void)
{
        struct timespec now;

        clock_gettime(CLOCK_MONOTONIC, &now);
        return (double) now.tv_sec * 1e3 + (double) now.tv_nsec / 1e6;
}

static void create_into(const char *name, lamina_layer **ret)
{
        const struct lamina_create_options options = {
                .struct_size = sizeof(options),
                .flags = create_flags,
                .labels = &(struct lamina_label){ "org.example.pipeline", "nightly-integration-tests-2041" },
                .n_labels = 1,
        };

        CALL(lamina_create(store, name, parent, &options, ret));
}

static void create(const char *name)
{
        create_into(name, NULL);
}

static void remove_layer(const char *name)
{
        CALL(lamina_remove(store, name, NULL));
}

static void create_and_write(const char *name, uint64_t unmount_flags)
{
        lamina_mountpoint *mountpoint;
        lamina_layer *layer;
        int fd;

        create_into(name, &layer);
        CALL(lamina_mount(layer, &mount_options, &mountpoint));

        fd = openat(lamina_mountpoint_fd(mountpoint), "etc/touched", O_WRONLY | O_CREAT | O_CLOEXEC, 0644);
        if (fd < 0 || write(fd, "x", 1) != 1 || close(fd) < 0)
                err(EXIT_FAILURE, "cannot write in %s", name);

        CALL(lamina_unmount(mountpoint, unmount_flags));
        CALL(lamina_release(layer));
}

static void use(const char *name)
{
        create_and_write(name, 0);
}

static void keep_mounted(const char *name)
{
        create_and_write(name, LAMINA_UNMOUNT_KEEP);
}

static void cycle(const char *name)
{
        use(name);
        remove_layer(name);
}

static void *work(void *unused)
{
        for (size_t i; (i = next++) < count;) {
                double began = now_ms();

                operation(names[i]);
                latencies[i] = now_ms() - began;
        }
        return unused;
}

static int compare(const void *a, const void *b)
{
        return (*(const double *) a > *(const double *) b) - (*(const double *) a < *(const double *) b);
}

static void run_workers(size_t n_workers)
{
        pthread_t threads[WORKERS_MAX];
        double began = now_ms(), took;

        for (size_t i = 0; i < n_workers; i++)
                if (pthread_create(&threads[i], NULL, work, NULL) != 0)
                        errx(EXIT_FAILURE, "cannot start a thread");
        for (size_t i = 0; i < n_workers; i++)
                pthread_join(threads[i], NULL);
        CALL(lamina_store_drain(store));
        took = now_ms() - began;

        qsort(latencies, count, sizeof(*latencies), compare);
        printf("{\"ms\": %f, \"p99_ms\": %f}\n", took, latencies[(count * 99 - 1) / 100]);
}

/* The first pass takes the page faults. Names are laid out in advance, so that the misses are the store's. */
static void run_lookups(void)
{
        char(*order)[NAME_SIZE] = calloc(LOOKUPS, NAME_SIZE);
        struct lamina_info info = { .struct_size = sizeof(info) };
        unsigned short seed[3] = { 1, 2, 3 };
        double began = 0;

        if (!order)
                err(EXIT_FAILURE, NULL);
        for (size_t i = 0; i < LOOKUPS; i++)
                memcpy(order[i], names[(size_t) nrand48(seed) % count], NAME_SIZE);

        for (int pass = 0; pass < 2; pass++) {
                began = now_ms();
                for (size_t i = 0; i < LOOKUPS; i++)
                        CALL(lamina_stat(store, order[i], &info));
        }
        printf("{\"ns\": %f}\n", (now_ms() - began) * 1e6 / LOOKUPS);
        free(order);
}

/* What one cache miss costs here: a chain of dependent loads through as much memory as a large segment. */
static void run_misses(void)
{
        const size_t n = (size_t) 1 << 23, stride = 8;
        size_t *lines = malloc(n * stride * sizeof(*lines)), at = 0;
        double began;

        if (!lines)
                err(EXIT_FAILURE, NULL);
        for (size_t i = 0; i < n; i++)
                lines[i * stride] = (i * 1664525 + 1013904223) % n;

        began = now_ms();
        for (size_t i = 0; i < LOOKUPS; i++)
                at = lines[at * stride];
        printf("{\"ns\": %f, \"end\": %zu}\n", (now_ms() - began) * 1e6 / LOOKUPS, at);
        free(lines);
}

static bool has_word(char **words, const char *word)
{
        for (; *words; words++)
                if (strcmp(*words, word) == 0)
                        return true;
        return false;
}

int main(int argc, char **argv)
{
        static const struct {
                const char *name;
                void (*function)(const char *name);
        } operations[] = {
                { "create", create }, { "remove", remove_layer },       { "use", use },
                { "cycle", cycle },   { "keep-mounted", keep_mounted },
        };
        struct lamina_store_options options = { .struct_size = sizeof(options) };
        size_t n_workers = argc < 6 ? 0 : strtoul(argv[4], NULL, 10);

        count = argc < 6 ? 0 : strtoul(argv[3], NULL, 10);
        if (count == 0 || n_workers == 0 || n_workers > WORKERS_MAX)
                errx(2,
                     "usage: OPERATION PREFIX COUNT WORKERS PARENT [volatile|memory] [detached] [one-lock] [bus]");

        parent = argv[5];
        create_flags = has_word(argv + 6, "volatile") ? LAMINA_CREATE_VOLATILE : 0;
        create_flags |= has_word(argv + 6, "memory") ? LAMINA_CREATE_MEMORY : 0;
        mount_options.flags = has_word(argv + 6, "detached") ? LAMINA_MOUNT_DETACHED : 0;
        one_lock = has_word(argv + 6, "one-lock");
        options.flags = has_word(argv + 6, "bus") ? LAMINA_STORE_BUS : 0;

        names = calloc(count, NAME_SIZE);
        latencies = calloc(count, sizeof(*latencies));
        if (!names || !latencies)
                err(EXIT_FAILURE, NULL);
        for (size_t i = 0; i < count; i++)
                snprintf(names[i], NAME_SIZE, "%-16.16s%048zx", argv[2], i);

        for (size_t i = 0; i < sizeof(operations) / sizeof(operations[0]); i++)
                if (strcmp(argv[1], operations[i].name) == 0)
                        operation = operations[i].function;

        CALL(lamina_store_open(NULL, &options, &store));
        if (operation)
                run_workers(n_workers);
        else if (strcmp(argv[1], "lookup") == 0)
                run_lookups();
        else if (strcmp(argv[1], "misses") == 0)
                run_misses();
        else
                errx(2, "unknown operation %s", argv[1]);

        lamina_store_close(store);
        return 0;
}
