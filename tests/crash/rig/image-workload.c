/* SPDX-License-Identifier: Apache-2.0 */
#include "rig/image-workload.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "rig/remote-images.h"
#include "rig/workload.h"
#include "support/workers.h"

/* A worker's first names are for writable layers, and the others for images. */
#define N_LAYERS 2
#define N_NAMES 5

/* Enough for checkpoints to be merged. */
#define DEPTH_MOST 40

enum kind {
        ABSENT,
        DURABLE,
        VOLATILE,
        IN_MEMORY,
        IMAGE
};

/* One word, so that a kill cannot tear it. */
struct state {
        uint8_t kind;
        bool kept; /* no prune may take it */
        file_set files;
        uint32_t n_evictions; /* that had ended before it was made */
};

struct name {
        _Atomic struct state acknowledged, intended;
        char text[24];
};

struct desk {
        struct name names[N_NAMES];
        atomic_uint doing;  /* 1 + the action that is under way, or 0 */
        atomic_bool evicts; /* and it is a prune that takes images with a tag */
};

struct image_workload {
        struct desk desks[N_WORKERS];
        atomic_uint n_evictions_begun, n_evictions_ended;
        struct action_counts *counts;
};

/* An action changes one of the two names, or none. */
struct step {
        struct image_workload *workload;
        lamina_store *store;
        struct desk *desk;
        struct name *layer, *image;
        lamina_layer *handle; /* on `layer`, if that exists */
};

static const struct lamina_label keep = { "lamina.keep", "yes" };

static struct state state_of(const struct name *name)
{
        return name->acknowledged;
}

static void intend(const struct step *step, struct name *name, enum kind kind, file_set files, bool kept)
{
        name->intended = (struct state){ kind, kept, files, step->workload->n_evictions_ended };
}

static bool may_be_evicted(const struct image_workload *workload, struct state state)
{
        return state.kind == IMAGE && !state.kept && workload->n_evictions_begun > state.n_evictions;
}

/* After a call that did not find the image, and so changed nothing. */
static int excuse(const struct step *step, struct name *changed, int result)
{
        if (result != -ENOENT || !may_be_evicted(step->workload, state_of(step->image)))
                return result;

        changed->intended = state_of(changed);
        return 0;
}

static void count_partial(void *userdata, const struct lamina_loaded *loaded)
{
        struct action_counts *counts = userdata;

        counts->n_partial += loaded->spared_bytes > 0 && loaded->downloaded_bytes > 0;
}

/* All workers share its full name. Without that the image soon goes, and the next pull has work to do. */
static int forget_remote(lamina_store *store, unsigned number)
{
        const int r = remove_ref(store, remote_image_name(number), 0);

        return r == -ENOENT ? 0 : r;
}

static struct lamina_pull_options intend_pull(const struct step *step, unsigned number)
{
        const struct lamina_pull_options options = {
                .struct_size = sizeof(options),
                .registry = &remote_options,
                .tag = step->image->text,
                .labels = &keep,
                .n_labels = random() % 2,
        };

        intend(step, step->image, IMAGE, remote_image_files(number), options.n_labels > 0);
        return options;
}

static int pull(const struct step *step)
{
        const unsigned number = random() % N_REMOTE_IMAGES;
        struct lamina_pull_options options = intend_pull(step, number);

        options.loaded = count_partial;
        options.userdata = step->workload->counts;
        return lamina_pull(step->store, remote_image_name(number), &options, NULL)
                       ?: forget_remote(step->store, number);
}

static bool is_arriving(const char *name)
{
        return strncmp(name, "arriving-", strlen("arriving-")) == 0;
}

/* As a job would, while the image is still on its way. */
static void read_streamed(const struct step *step, lamina_stream *stream, file_set expected)
{
        const struct lamina_create_options options = { .struct_size = sizeof(options),
                                                       .flags = LAMINA_CREATE_EPHEMERAL };
        lamina_mountpoint *mountpoint;
        lamina_layer *layer;
        file_set found;
        char name[32];

        (void) snprintf(name, sizeof(name), "job-of-%s", step->image->text);
        require_ok(lamina_create(step->store, name, lamina_stream_parent(stream), &options, &layer));
        require_ok(lamina_mount(layer, NULL, &mountpoint));
        step->workload->counts->n_early += lamina_stream_wait(stream, 0) == -EINPROGRESS;

        found = file_set_read(mountpoint);
        require(found == expected, "a stream shows the files 0x%x, not 0x%x", found, expected);
        require_ok(lamina_unmount(mountpoint, 0));
        require_ok(lamina_release(layer));
}

static void reconcile(const struct image_workload *workload, lamina_store *store, struct name *name,
                      bool rebooted);

static int stream(const struct step *step)
{
        struct lamina_pull_options options;
        unsigned number;
        lamina_stream *stream;
        bool gives_up;
        int r;

        do
                number = random() % N_REMOTE_IMAGES;
        while (!remote_image_is_chunked(number));

        options = intend_pull(step, number);
        r = lamina_stream_open(step->store, remote_image_name(number), &options, &stream);
        if (r < 0)
                return r;

        read_streamed(step, stream, remote_image_files(number));
        gives_up = random() % 4 == 0;
        if (!gives_up)
                require_ok(lamina_stream_wait(stream, LAMINA_STREAM_FOREVER));
        lamina_stream_close(stream);

        /* The image may have been finished all the same. */
        if (gives_up)
                reconcile(step->workload, step->store, step->image, false);
        return forget_remote(step->store, number);
}

static int create(const struct step *step)
{
        static const uint64_t flags[] = {
                [VOLATILE] = LAMINA_CREATE_VOLATILE, [IN_MEMORY] = LAMINA_CREATE_MEMORY
        };
        const enum kind kind =
                (enum kind[]){ DURABLE, DURABLE, DURABLE, DURABLE, VOLATILE, IN_MEMORY }[random() % 6];

        intend(step, step->layer, kind, state_of(step->image).files, false);
        return excuse(step, step->layer,
                      create_with(step->store, step->layer->text, step->image->text, flags[kind]));
}

static int change_file(const struct step *step)
{
        const struct state old = state_of(step->layer);
        const unsigned number = random() % N_SET_FILES;

        intend(step, step->layer, old.kind, old.files ^ 1U << number, false);
        file_set_change(step->handle, number, !(old.files & 1U << number));
        return 0;
}

static int commit(const struct step *step)
{
        const struct lamina_commit_options options = {
                .struct_size = sizeof(options),
                .flags = random() % 8 == 0 ? LAMINA_COMMIT_FLATTEN : 0,
                .tag = step->image->text,
                .labels = &keep,
                .n_labels = random() % 2,
        };

        intend(step, step->image, IMAGE, state_of(step->layer).files, options.n_labels > 0);
        return lamina_commit(step->handle, &options, NULL, NULL);
}

static int checkpoint(const struct step *step)
{
        const struct lamina_checkpoint_options options = { .struct_size = sizeof(options),
                                                           .tag = step->image->text };

        intend(step, step->image, IMAGE, state_of(step->layer).files, false);
        return lamina_checkpoint(step->handle, &options, NULL, NULL);
}

static struct name *other_layer(const struct step *step)
{
        return &step->desk->names[step->layer == step->desk->names];
}

static int fork_layer(const struct step *step)
{
        struct name *made = other_layer(step);

        intend(step, made, state_of(step->layer).kind, state_of(step->layer).files, false);
        return lamina_fork(step->handle, &(const char *){ made->text }, 1, NULL, NULL, NULL);
}

static int roll_back(const struct step *step)
{
        intend(step, step->layer, state_of(step->layer).kind, state_of(step->image).files, false);
        return excuse(step, step->layer, lamina_rollback(step->handle, step->image->text, NULL));
}

static int remove_either(const struct step *step)
{
        if (state_of(step->image).kind != ABSENT && (!step->handle || random() % 3 > 0)) {
                intend(step, step->image, ABSENT, 0, false);
                return excuse(step, step->image, remove_ref(step->store, step->image->text, 0));
        }

        intend(step, step->layer, ABSENT, 0, false);
        return remove_ref(step->store, step->layer->text, 0);
}

static void end_eviction(struct image_workload *workload, struct desk *desk)
{
        if (atomic_exchange(&desk->evicts, false))
                workload->n_evictions_ended++;
}

/* Few take images with a tag, since for a while after one, the loss of such an image proves nothing. */
static int prune(const struct step *step)
{
        const bool evicts = random() % 8 == 0;
        const struct lamina_prune_options options = { .struct_size = sizeof(options),
                                                      .flags = evicts ? LAMINA_PRUNE_KEEP_BYTES : 0 };
        struct lamina_prune_result result = { .struct_size = sizeof(result) };
        int r;

        step->workload->n_evictions_begun += evicts;
        step->desk->evicts = evicts;
        r = lamina_prune(step->store, &options, &result);
        end_eviction(step->workload, step->desk);

        step->workload->counts->n_evicted += result.n_evicted;
        return r;
}

static const struct {
        const char *name;
        int (*act)(const struct step *step);
        unsigned weight;
} actions[N_ACTIONS] = {
        [ACTION_PULL] = { "pull", pull, 2 },
        [ACTION_STREAM] = { "stream", stream, 2 },
        [ACTION_CREATE] = { "create", create, 12 },
        [ACTION_WRITE] = { "write", change_file, 8 },
        [ACTION_COMMIT] = { "commit", commit, 3 },
        [ACTION_CHECKPOINT] = { "checkpoint", checkpoint, 4 },
        [ACTION_FORK] = { "fork", fork_layer, 6 },
        [ACTION_ROLLBACK] = { "rollback", roll_back, 4 },
        [ACTION_REMOVE] = { "remove", remove_either, 5 },
        [ACTION_PRUNE] = { "prune", prune, 2 },
};

const char *action_name(enum action action)
{
        return actions[action].name;
}

static bool can_build_on(lamina_store *store, const struct name *name)
{
        struct lamina_info info = { .struct_size = sizeof(info) };

        /* If it is missing, the action says so. */
        return state_of(name).kind != ABSENT &&
               (lamina_stat(store, name->text, &info) < 0 || info.depth < DEPTH_MOST);
}

static bool is_possible(const struct step *step, enum action action)
{
        const bool has_layer = state_of(step->layer).kind != ABSENT;

        switch (action) {
        case ACTION_CREATE:
                return !has_layer && can_build_on(step->store, step->image);
        case ACTION_ROLLBACK:
                return has_layer && can_build_on(step->store, step->image);
        case ACTION_FORK:
                return has_layer && state_of(other_layer(step)).kind == ABSENT;
        case ACTION_WRITE:
        case ACTION_COMMIT:
        case ACTION_CHECKPOINT:
                return has_layer;
        case ACTION_REMOVE:
                return has_layer || state_of(step->image).kind != ABSENT;
        default:
                return true;
        }
}

static enum action choose(struct step *step)
{
        for (;;) {
                const enum action action = random() % N_ACTIONS;

                step->layer = &step->desk->names[random() % N_LAYERS];
                step->image = &step->desk->names[N_LAYERS + random() % (N_NAMES - N_LAYERS)];
                if (random() % 12 < actions[action].weight && is_possible(step, action))
                        return action;
        }
}

static uint64_t now_usec(void)
{
        struct timespec now;

        clock_gettime(CLOCK_MONOTONIC, &now);
        return now.tv_sec * UINT64_C(1000000) + now.tv_nsec / 1000;
}

void image_workload_step(struct image_workload *workload, lamina_store *store, unsigned worker,
                         void (*doom)(unsigned usec))
{
        struct step step = { .workload = workload, .store = store, .desk = &workload->desks[worker] };
        struct action_counts *counts = workload->counts;
        const enum action action = choose(&step);
        const uint64_t began = now_usec();

        if (doom)
                doom(counts->usec[action]);

        step.desk->doing = 1 + action;
        if (state_of(step.layer).kind != ABSENT)
                require_ok(lamina_get(store, step.layer->text, &step.handle));
        require(actions[action].act(&step) >= 0, "%s with %s and %s: %s", actions[action].name,
                step.layer->text, step.image->text, lamina_last_error());

        for (struct name *name = step.desk->names; name < step.desk->names + N_NAMES; name++)
                name->acknowledged = name->intended;
        require_ok(lamina_release(step.handle));
        step.desk->doing = 0;

        /* Only an action that no timer hangs over can take as long as it likes. */
        counts->done[action]++;
        if (!doom)
                counts->usec[action] = (7 * counts->usec[action] + (unsigned) (now_usec() - began)) / 8;
}

static struct state observe(lamina_store *store, const char *ref)
{
        struct lamina_info info = { .struct_size = sizeof(info) };
        struct state found = { .kind = ABSENT };
        lamina_layer *layer;
        const int r = lamina_get(store, ref, &layer);

        if (r == -ENOENT)
                return found;

        require(r >= 0 && lamina_stat_id(store, lamina_layer_id(layer), &info) >= 0 &&
                        file_set_of(layer, &found.files) >= 0,
                "%s: %s", ref, lamina_last_error());
        require_ok(lamina_release(layer));

        found.kind = info.chain_id[0]                    ? IMAGE
                     : info.flags & LAMINA_INFO_MEMORY   ? IN_MEMORY
                     : info.flags & LAMINA_INFO_VOLATILE ? VOLATILE
                                                         : DURABLE;
        return found;
}

static bool agrees(const struct image_workload *workload, struct state found, struct state noted,
                   bool rebooted)
{
        if (rebooted && (noted.kind == VOLATILE || noted.kind == IN_MEMORY))
                return found.kind == ABSENT;
        return (found.kind == noted.kind && found.files == noted.files) ||
               (found.kind == ABSENT && may_be_evicted(workload, noted));
}

static bool is_in_doubt(const struct name *name)
{
        const struct state old = name->acknowledged, intended = name->intended;

        return memcmp(&old, &intended, sizeof(old)) != 0;
}

/* What was under way may or may not have happened, and from now on it stays that way. */
static void reconcile(const struct image_workload *workload, lamina_store *store, struct name *name,
                      bool rebooted)
{
        const struct state old = name->acknowledged, intended = name->intended;
        const unsigned n_evictions = workload->n_evictions_ended;
        struct state found = observe(store, name->text);

        require(agrees(workload, found, old, rebooted) || agrees(workload, found, intended, rebooted),
                "%s has kind %u and the files 0x%x; acknowledged were %u and 0x%x, and intended %u and 0x%x",
                name->text, found.kind, found.files, old.kind, old.files, intended.kind, intended.files);

        /* The tag may have been set or moved, and its label not yet. */
        found.kept = found.kind == IMAGE && old.kept && !is_in_doubt(name);
        found.n_evictions = n_evictions;
        name->intended = found;
        name->acknowledged = found;
}

static void count_kill(struct image_workload *workload, struct desk *desk)
{
        const unsigned doing = atomic_exchange(&desk->doing, 0);

        if (doing > 0)
                workload->counts->killed[doing - 1]++;
}

void image_workload_take_over(struct image_workload *workload, lamina_store *store, unsigned worker)
{
        struct desk *desk = &workload->desks[worker];

        count_kill(workload, desk);
        end_eviction(workload, desk);
        for (struct name *name = desk->names; name < desk->names + N_NAMES; name++)
                if (is_in_doubt(name))
                        reconcile(workload, store, name, false);
}

/* Every import here has a tag, so an imported layer that nothing needs is left over from a killed one. */
static void require_all_needed(lamina_store *store)
{
        struct lamina_image_info image = { .struct_size = sizeof(image) };
        struct lamina_info layer = { .struct_size = sizeof(layer) }, other = layer;

        for (uint64_t cursor = 0; lamina_layer_next(store, 0, &cursor, &layer) > 0;) {
                bool needed = !layer.chain_id[0];

                for (uint64_t at = 0; !needed && lamina_image_next(store, &at, &image) > 0;)
                        needed = image.layer_id == layer.id;
                for (uint64_t at = 0;
                     !needed && lamina_layer_next(store, LAMINA_LIST_REMOVED, &at, &other) > 0;)
                        needed = other.parent_id == layer.id || other.source_id == layer.id;
                require(needed, "nothing needs the layer %s", layer.name);
        }
}

/* They stay for the next stream of their image. */
static unsigned count_arriving(lamina_store *store)
{
        struct lamina_info layer = { .struct_size = sizeof(layer) };
        unsigned n = 0;

        for (uint64_t cursor = 0; lamina_layer_next(store, 0, &cursor, &layer) > 0;)
                n += is_arriving(layer.name);
        return n;
}

void image_workload_finish(lamina_store *store)
{
        const struct lamina_prune_options options = { .struct_size = sizeof(options),
                                                      .flags = LAMINA_PRUNE_KEEP_BYTES };

        require_ok(lamina_prune(store, &options, NULL));
        require(count_arriving(store) == 0, "a prune has left arriving layers");
}

unsigned image_workload_verify(struct image_workload *workload, lamina_store *store, bool rebooted)
{
        unsigned n_layers = count_arriving(store);

        require(n_layers == 0 || !rebooted, "arriving layers have outlasted a power cut");
        for (struct desk *desk = workload->desks; desk < workload->desks + N_WORKERS; desk++) {
                count_kill(workload, desk);
                for (unsigned i = 0; i < N_NAMES; i++) {
                        reconcile(workload, store, &desk->names[i], rebooted);
                        n_layers += i < N_LAYERS && state_of(&desk->names[i]).kind != ABSENT;
                }
        }

        /* No prune is under way now, also if its worker was killed between the notes. */
        workload->n_evictions_ended = workload->n_evictions_begun;
        for (struct desk *desk = workload->desks; desk < workload->desks + N_WORKERS; desk++) {
                desk->evicts = false;
                for (struct name *name = desk->names; name < desk->names + N_NAMES; name++) {
                        struct state state = state_of(name);

                        state.n_evictions = workload->n_evictions_ended;
                        name->acknowledged = name->intended = state;
                }
        }

        for (unsigned number = 0; number < N_REMOTE_IMAGES; number++) {
                const struct state found = observe(store, remote_image_name(number));

                require(found.kind == ABSENT || found.files == remote_image_files(number),
                        "%s has the files 0x%x", remote_image_name(number), found.files);
        }

        require_all_needed(store);
        return n_layers;
}

struct image_workload *image_workload_new(struct action_counts *counts)
{
        struct image_workload *workload = shared_memory(sizeof(*workload));

        workload->counts = counts;
        for (unsigned worker = 0; worker < N_WORKERS; worker++)
                for (unsigned i = 0; i < N_NAMES; i++) {
                        struct name *name = &workload->desks[worker].names[i];

                        (void) snprintf(name->text, sizeof(name->text), "%s-%u-%u",
                                        i < N_LAYERS ? "work" : "saved", worker, i);
                }
        return workload;
}
