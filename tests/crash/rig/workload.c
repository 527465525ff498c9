/* SPDX-License-Identifier: Apache-2.0 */
#include "rig/workload.h"

#include <errno.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "support/workers.h"

#define N_ITEMS 6
#define LIFE_USEC 12000

enum kind {
        ABSENT,
        ACTIVE,
        VOLATILE,
        SEALED,
        TAG
};

/* One word, so that a kill cannot tear it. */
struct item {
        uint8_t kind;
        uint8_t label; /* 0 for none; an odd one is too long for a sector */
        bool written;
        bool mounted;
};

struct note {
        _Atomic struct item acknowledged, intended;
};

struct workload {
        struct note notes[N_WORKERS][N_ITEMS];
        unsigned seed;
        atomic_uint n_acknowledged;
        struct world *world;
        struct image_workload *images; /* may be NULL */
};

/* For what a prune of the image workload must leave. */
static const struct lamina_label keep = { "lamina.keep", "yes" };

/* Sealing renames. */
static const char *name_of(unsigned worker, unsigned index, enum kind kind)
{
        static char names[2][32];
        char *name = names[kind == SEALED];

        (void) snprintf(name, sizeof(names[0]), "%s-%u-%u", kind == SEALED ? "sealed" : "item", worker,
                        index);
        return name;
}

static const char *label_of(uint8_t label)
{
        static char value[1024];

        (void) snprintf(value, sizeof(value), "%-*u", label % 2 ? 1000 : 1, label);
        return value;
}

static struct item observe(lamina_store *store, unsigned worker, unsigned index)
{
        struct lamina_mount_info mount = { .struct_size = sizeof(mount) };
        struct lamina_info info = { .struct_size = sizeof(info) };
        struct item item = { .kind = SEALED };
        struct lamina_label *labels;
        size_t n_labels;

        if (lamina_stat(store, name_of(worker, index, SEALED), &info) < 0) {
                if (lamina_stat(store, name_of(worker, index, ACTIVE), &info) < 0)
                        return (struct item){ .kind = ABSENT };
                if (info.chain_id[0])
                        return (struct item){ .kind = TAG };
                item.kind = info.flags & LAMINA_INFO_VOLATILE ? VOLATILE : ACTIVE;
        }

        require_ok(lamina_get_labels(store, info.id, &labels, &n_labels));
        item.label = n_labels > 0 ? strtoul(labels[0].value, NULL, 10) : 0;
        require(n_labels == 0 || strcmp(labels[0].value, label_of(item.label)) == 0, "a label is torn");
        free(labels);

        for (uint64_t cursor = 0; lamina_mount_next(store, info.id, &cursor, &mount) > 0;)
                item.mounted = item.mounted || (mount.flags & LAMINA_MOUNT_PERSIST);
        return item;
}

static bool agrees(struct item found, struct item noted, bool rebooted)
{
        if (rebooted && noted.kind == VOLATILE)
                return found.kind == ABSENT;
        return found.kind == noted.kind && found.label == noted.label &&
               found.mounted == (noted.mounted && !rebooted);
}

/* What was under way at the kill may or may not have happened, and from now on it stays that way. */
static void reconcile(struct workload *workload, unsigned worker, bool rebooted)
{
        for (unsigned index = 0; index < N_ITEMS; index++) {
                struct note *note = &workload->notes[worker][index];
                struct item found = observe(workload->world->store, worker, index), old = note->acknowledged,
                            intended = note->intended;

                require(agrees(found, old, rebooted) || agrees(found, intended, rebooted),
                        "%s has kind %u, label %u, mounted %u; acknowledged were %u, %u, %u",
                        name_of(worker, index, ACTIVE), found.kind, found.label, found.mounted, old.kind,
                        old.label, old.mounted);

                /* The disk may have the change until an heir has taken it back. */
                if (!agrees(found, intended, rebooted))
                        await_heirs(workload->world);

                /* Here alone readers see the old state until an heir has finished the change. */
                if (found.mounted && !intended.mounted) {
                        int r = unmount_ref(workload->world->store, name_of(worker, index, found.kind));

                        require(r >= 0 || r == -EINVAL, "%s", lamina_last_error());
                        found.mounted = false;
                }

                /* Another worker, removing its tag of the same image, may have taken the label off. */
                if (workload->images && found.kind == TAG && old.kind != TAG) {
                        int r = lamina_set_labels_ref(workload->world->store, name_of(worker, index, TAG),
                                                      &keep, 1, 0);

                        require(r >= 0 || r == -ENOENT, "%s", lamina_last_error());
                        found.kind = r >= 0 ? TAG : ABSENT;
                }

                found.written = old.written && found.kind != ABSENT;
                note->intended = found;
                note->acknowledged = found;
        }
}

static int add(lamina_store *store, struct note *note, const char *name, bool prunes)
{
        enum kind kind = (enum kind[]){ ACTIVE, ACTIVE, VOLATILE, TAG }[random() % 4];
        int r;

        note->intended = (struct item){ .kind = kind };
        if (kind == TAG)
                return import_named(
                        store, random() % 2 ? "app" : "lib", 3,
                        (struct lamina_import_options){
                                .parent = "base", .tag = name, .labels = &keep, .n_labels = prunes });

        /* On another's sealed layer or image, which may be going just now. */
        for (const char *parent = strdupa(name_of(random() % N_WORKERS, 0, random() % 2 ? SEALED : TAG));;
             parent = "base") {
                struct lamina_info info = { .struct_size = sizeof(info) };

                if (lamina_stat(store, parent, &info) < 0 || info.depth > 8)
                        continue;
                r = create_with(store, name, parent, kind == VOLATILE ? LAMINA_CREATE_VOLATILE : 0);
                if ((r != -ENOENT && r != -EINVAL) || strcmp(parent, "base") == 0)
                        return r;
        }
}

static int change(lamina_store *store, struct note *note, const char *name, const char *sealed_name)
{
        struct item item = note->acknowledged;
        unsigned choice = random() % 8;

        if (item.mounted && choice < 4) {
                item.mounted = false;
                note->intended = item;
                return unmount_ref(store, name);
        }
        if (!item.mounted && (item.kind == TAG || choice < 3)) {
                note->intended = (struct item){ .kind = ABSENT };
                return remove_ref(store, name, choice == 0 ? LAMINA_REMOVE_DEFER : 0);
        }
        if (choice == 3 && item.kind != SEALED) {
                item.mounted = true;
                note->intended = item;
                return mount_ref(store, name, LAMINA_MOUNT_PERSIST, NULL);
        }
        if (choice == 4 && item.kind != SEALED) {
                item.written = true;
                note->intended = item;
                return write_file(store, name, "notes");
        }
        if (choice == 5 && item.kind == ACTIVE && !item.mounted) {
                item.kind = SEALED;
                item.label = 0;
                note->intended = item;
                return seal_ref(store, name, sealed_name);
        }

        item.label = 1 + random() % 200;
        note->intended = item;
        return set_label(store, name, label_of(item.label));
}

static void step(struct workload *workload, unsigned worker)
{
        lamina_store *store = workload->world->store;
        unsigned index = random() % 2 ? 0 : random() % N_ITEMS;
        struct note *note = &workload->notes[worker][index];
        struct item item = note->acknowledged;
        lamina_layer *held = NULL;
        char name[32];
        int r;

        /* So that the last to let go of a layer is often not its remover. */
        r = lamina_get(store, name_of(random() % N_WORKERS, 0, random() % 2 ? SEALED : ACTIVE), &held);
        require(r >= 0 || r == -ENOENT, "%s", lamina_last_error());

        (void) snprintf(name, sizeof(name), "%s", name_of(worker, index, item.kind));
        r = item.kind == ABSENT ? add(store, note, name, workload->images)
                                : change(store, note, name, name_of(worker, index, SEALED));
        require(r >= 0, "%s", lamina_last_error());
        note->acknowledged = note->intended;
        workload->n_acknowledged++;

        require_ok(lamina_release(held));
}

/* Kills this process within so many microseconds. */
static void doom(unsigned usec)
{
        struct sigevent event = { .sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGKILL };
        const uint64_t nsec = 1 + (uint64_t) (random() % (usec + 1)) * 1000 + random() % 1000;
        struct itimerspec when = { .it_value = { (time_t) (nsec / 1000000000), (long) (nsec % 1000000000) } };
        timer_t timer;

        require_system(timer_create(CLOCK_MONOTONIC, &event, &timer));
        require_system(timer_settime(timer, 0, &when, NULL));
}

/*
 * These actions differ a hundredfold in length, so the timer is set for one of them. If that ends first, the
 * caller goes on until the timer strikes.
 */
static void work_on_images(struct workload *workload, unsigned worker)
{
        for (unsigned n = random() % 3; n > 0; n--)
                image_workload_step(workload->images, workload->world->store, worker, NULL);
        image_workload_step(workload->images, workload->world->store, worker, doom);
}

static void work(void *userdata, unsigned worker)
{
        struct workload *workload = userdata;
        bool early;

        srandom(workload->seed * 31 + worker);
        early = random() % 8 == 0;

        /* Some die while they open the store, and clean up after the last. */
        if (early)
                doom(LIFE_USEC);
        world_open(workload->world);
        reconcile(workload, worker, false);

        if (workload->images) {
                image_workload_take_over(workload->images, workload->world->store, worker);
                if (!early && random() % 4 > 0)
                        work_on_images(workload, worker);
        }

        /* However slow the machine, most get something acknowledged. */
        if (!early) {
                for (unsigned n = random() % 8; n > 0; n--)
                        step(workload, worker);
                doom(LIFE_USEC);
        }

        for (;;)
                step(workload, worker);
}

struct workload *workload_new(void)
{
        struct workload *workload = shared_memory(sizeof(*workload));

        workload->seed = strtoul(getenv("LAMINA_TEST_SEED") ?: "1", NULL, 10) << 16;
        return workload;
}

void workload_extend(struct workload *workload, unsigned seed, struct image_workload *images)
{
        workload->seed = seed << 16;
        workload->images = images;
}

void workload_prepare(struct world *world)
{
        world_open(world);
        require_ok(import_named(
                world->store, "base", 0,
                (struct lamina_import_options){ .tag = "base", .labels = &keep, .n_labels = 1 }));
}

void workload_run(struct workload *workload, struct world *world, unsigned n_kills)
{
        pid_t pids[N_WORKERS] = { 0 };

        world_close(world);
        workload->world = world;

        for (unsigned started = 0, killed = 0; killed < n_kills; killed++) {
                int status = 0;
                pid_t pid;

                for (unsigned worker = 0; worker < N_WORKERS && started < n_kills; worker++)
                        if (pids[worker] == 0) {
                                workload->seed++;
                                pids[worker] = child_start(work, workload, worker);
                                started++;
                        }

                pid = wait(&status);
                require(pid > 0 && status == SIGKILL, "a worker ended with status 0x%x", status);
                for (unsigned worker = 0; worker < N_WORKERS; worker++)
                        if (pids[worker] == pid)
                                pids[worker] = 0;
        }
}

static void verify_files(lamina_store *store, const char *name, struct item item)
{
        struct lamina_info info = { .struct_size = sizeof(info) };
        char files[128];

        require_ok(lamina_stat(store, name, &info));
        describe_files(store, info.id, files);
        require(strstr(files, "base") && !strchr(files, '?') && (!item.written || strstr(files, "notes")),
                "%s has the files %s", name, files);
}

void workload_verify(struct workload *workload, struct world *world, bool rebooted)
{
        struct lamina_info info = { .struct_size = sizeof(info) };
        int n_named = 0;

        workload->world = world;
        world_open(world);
        require_settled(world->store);
        require_sound(world->store);

        for (unsigned worker = 0; worker < N_WORKERS; worker++) {
                reconcile(workload, worker, rebooted);
                for (unsigned index = 0; index < N_ITEMS; index++) {
                        struct item item = workload->notes[worker][index].acknowledged;

                        if (item.kind != ABSENT)
                                verify_files(world->store, name_of(worker, index, item.kind), item);
                        n_named += item.kind != ABSENT && item.kind != TAG;
                }
        }

        if (workload->images)
                n_named += (int) image_workload_verify(workload->images, world->store, rebooted);

        for (uint64_t cursor = 0; lamina_layer_next(world->store, 0, &cursor, &info) > 0;)
                n_named -= !info.chain_id[0];
        require(n_named == 0, "there are %d layers that nobody made", -n_named);
}

unsigned workload_acknowledged(const struct workload *workload)
{
        return workload->n_acknowledged;
}
