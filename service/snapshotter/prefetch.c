/* SPDX-License-Identifier: Apache-2.0 */
#include "prefetch.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

#include "differ.h"
#include "log.h"
#include "thread-pool.h"
#include "timer.h"

#define LABEL_IMAGE "containerd.io/snapshot/cri.image-ref"
#define LABEL_MANIFEST "containerd.io/snapshot/cri.manifest-digest"

#define NAME_SIZE 512
#define THREADS_MAX 64
#define POLL_USEC (10 * USEC_PER_MSEC)

/* If containerd asks for no layer of a pull for this long, it has given up between two calls. */
#define FORGOTTEN_USEC (15 * USEC_PER_SEC)

/* Little patience with a registry, since containerd is waiting, and may have a better way to it. */
#define ATTEMPTS 3
#define SILENCE_USEC (10 * USEC_PER_SEC)
#define BACK_OFF_USEC (5 * USEC_PER_SEC)

struct prefetcher {
        lamina_store *store;
        const struct settings *settings;
        struct thread_pool *threads;
        atomic_bool has_missed_labels;

        pthread_mutex_t mutex; /* guards what follows, and the pulls */
        pthread_cond_t changed;
        LIST_HEAD(, pull) pulls;
};

/* Freed by its thread, once it is abandoned and has no waiter. */
struct pull {
        struct task task;
        LIST_ENTRY(pull) link;
        struct prefetcher *prefetcher;
        char name[NAME_SIZE]; /* REPOSITORY[:TAG]@DIGEST */

        unsigned n_waiters;
        uint64_t asked_usec; /* when the last waiter left */
        uint64_t taken_id;   /* the layer that it left with */
        bool ended;          /* no more layers will arrive */
        bool abandoned;      /* and no new waiter joins */

        uint64_t reported_usec, backed_off_usec;
        uint64_t downloaded_bytes, spared_bytes;
};

static void wait_briefly(struct prefetcher *prefetcher, uint64_t usec)
{
        const struct timespec deadline = usec_timespec(now_usec(CLOCK_MONOTONIC) + usec);

        pthread_cond_timedwait(&prefetcher->changed, &prefetcher->mutex, &deadline);
}

static bool is_abandoned(struct pull *pull)
{
        if (pull->n_waiters == 0 && now_usec(CLOCK_MONOTONIC) - pull->asked_usec > FORGOTTEN_USEC)
                pull->abandoned = true;
        return pull->abandoned;
}

static int on_progress(void *userdata, const struct lamina_progress *progress)
{
        struct pull *pull = userdata;
        uint64_t now = now_usec(CLOCK_MONOTONIC);
        LOCKED(&pull->prefetcher->mutex);

        /* Retry-After may ask for minutes. */
        if (strcmp(progress->step, "retry") == 0 && pull->reported_usec != 0)
                pull->backed_off_usec += now - pull->reported_usec;
        pull->reported_usec = now;
        pull->downloaded_bytes = progress->downloaded_bytes;
        pull->spared_bytes = progress->spared_bytes;

        return is_abandoned(pull) || pull->backed_off_usec > BACK_OFF_USEC;
}

static void on_warning(void *userdata, const char *message)
{
        log_warning("%s: %s", ((const struct pull *) userdata)->name, message);
}

static int download(struct pull *pull, lamina_layer **ret_top)
{
        const struct lamina_registry_options registry = {
                .struct_size = sizeof(registry),
                .flags = settings_is_plain_http(pull->prefetcher->settings, pull->name)
                                 ? LAMINA_REGISTRY_PLAIN_HTTP
                                 : 0,
                .attempts = ATTEMPTS,
                .timeout_usec = SILENCE_USEC,
        };
        const struct lamina_pull_options options = {
                .struct_size = sizeof(options),
                .flags = LAMINA_PULL_EPHEMERAL | LAMINA_PULL_DIRECTORIES,
                .registry = &registry,
                .progress = on_progress,
                .warning = on_warning,
                .userdata = pull,
        };
        int r;

        r = lamina_pull(pull->prefetcher->store, pull->name, &options, ret_top);
        if (r >= 0)
                log_info("pulled %s for containerd: %" PRIu64 " bytes downloaded, %" PRIu64 " spared",
                         pull->name, pull->downloaded_bytes, pull->spared_bytes);
        else if (r != -ECANCELED)
                log_warning("leaving an image to containerd: %s", lamina_last_error());
        else if (pull->backed_off_usec > BACK_OFF_USEC)
                log_warning("leaving an image to containerd: the registry of %s is too busy", pull->name);

        /* The library's message can only name laminactl's option. */
        if (r == -EPROTO && !(registry.flags & LAMINA_REGISTRY_PLAIN_HTTP))
                log_warning("if that registry has no TLS, add the setting plain-http=%.*s to --snapshotter",
                            (int) strcspn(pull->name, "/"), pull->name);
        return r;
}

/* Keeps the layers until containerd has taken the top one, whose snapshot then keeps them all. */
static void linger(struct pull *pull, uint64_t top_id)
{
        struct prefetcher *prefetcher = pull->prefetcher;
        LOCKED(&prefetcher->mutex);

        pull->ended = true;
        pthread_cond_broadcast(&prefetcher->changed);

        while (pull->n_waiters > 0 || (top_id != 0 && pull->taken_id != top_id && !is_abandoned(pull)))
                wait_briefly(prefetcher, USEC_PER_SEC);
        LIST_REMOVE(pull, link);
}

static void run(struct task *task)
{
        _cleanup_free_ struct pull *pull = CONTAINER_OF(task, struct pull, task);
        _cleanup_layer_ lamina_layer *top = NULL;

        linger(pull, download(pull, &top) >= 0 && top ? lamina_layer_id(top) : 0);
}

/* By digest, so that a tag that has moved since containerd resolved it changes nothing. */
static bool read_name(struct prefetcher *prefetcher, const struct labels *labels, char name[NAME_SIZE])
{
        const char *image = labels_get(labels, LABEL_IMAGE), *digest = labels_get(labels, LABEL_MANIFEST);
        int length;

        if (!image || !digest) {
                if (!atomic_exchange(&prefetcher->has_missed_labels, true))
                        log_warning("containerd did not say which image a layer is from, so it was not pulled"
                                    " (for Kubernetes, set disable_snapshot_annotations = false)");
                return false;
        }

        /* lamina_pull() checks both parts. */
        length = snprintf(name, NAME_SIZE, "%.*s@%s", (int) strcspn(image, "@"), image, digest);
        return length > 0 && length < NAME_SIZE;
}

static struct pull *start(struct prefetcher *prefetcher, const char *name)
{
        _cleanup_free_ struct pull *pull = malloc(sizeof(*pull));

        if (!pull)
                return NULL;

        *pull = (struct pull){ .task.run = run, .prefetcher = prefetcher };
        memcpy(pull->name, name, strlen(name) + 1);
        if (thread_pool_submit(prefetcher->threads, &pull->task) < 0)
                return NULL;

        LIST_INSERT_HEAD(&prefetcher->pulls, pull, link);
        return TAKE_PTR(pull);
}

static struct pull *join(struct prefetcher *prefetcher, const char *name, bool may_start)
{
        struct pull *pull;
        LOCKED(&prefetcher->mutex);

        for (pull = LIST_FIRST(&prefetcher->pulls); pull; pull = LIST_NEXT(pull, link))
                if (!pull->abandoned && strcmp(pull->name, name) == 0)
                        break;

        if (!pull && may_start)
                pull = start(prefetcher, name);
        if (pull)
                pull->n_waiters++;
        return pull;
}

/* A caller that leaves with no layer has cancelled, or goes on to download all the rest itself. */
static void leave(struct pull *pull, const lamina_layer *taken)
{
        LOCKED(&pull->prefetcher->mutex);

        pull->n_waiters--;
        pull->asked_usec = now_usec(CLOCK_MONOTONIC);
        if (taken)
                pull->taken_id = lamina_layer_id(taken);
        else if (pull->n_waiters == 0)
                pull->abandoned = true;
        pthread_cond_broadcast(&pull->prefetcher->changed);
}

/* Waits a moment, unless the pull has ended. */
static bool has_ended(struct pull *pull)
{
        LOCKED(&pull->prefetcher->mutex);

        if (!pull->ended)
                wait_briefly(pull->prefetcher, POLL_USEC);
        return pull->ended;
}

/*
 * Above a layer that containerd has unpacked itself, a pull would download and store that layer again. Above
 * one of this image that went through the differ, a pull has failed, and containerd is downloading the rest.
 */
static bool may_start_above(lamina_store *store, const struct lamina_info *parent,
                            const struct labels *labels)
{
        _cleanup_labels_ struct labels below = {};

        if (parent->id == 0)
                return true;
        if (parent->source_id == 0 || lamina_get_labels(store, parent->id, &below.items, &below.n) < 0)
                return false;
        return !labels_get(&below, LABEL_APPLIED) ||
               strcmp(labels_get(&below, LABEL_MANIFEST) ?: "", labels_get(labels, LABEL_MANIFEST)) != 0;
}

int prefetcher_get(struct prefetcher *prefetcher, struct grpc_call *call, const struct labels *labels,
                   const char *chain_id, const struct lamina_info *parent, lamina_layer **ret)
{
        lamina_layer *layer = snapshots_get_imported(prefetcher->store, chain_id);
        struct pull *pull = NULL;
        char name[NAME_SIZE];
        bool ended = false;
        int r = 0;

        if (read_name(prefetcher, labels, name))
                pull = join(prefetcher, name, !layer && may_start_above(prefetcher->store, parent, labels));

        /* The labels only say where to look. What is supplied is the layer whose ChainID we have computed. */
        while (pull && !layer && !ended && (r = grpc_call_check(call)) >= 0) {
                ended = has_ended(pull);
                layer = snapshots_get_imported(prefetcher->store, chain_id);
        }
        if (pull)
                leave(pull, layer);

        *ret = layer;
        return r;
}

int prefetcher_new(lamina_store *native, const struct settings *settings, struct prefetcher **ret)
{
        _cleanup_free_ struct prefetcher *prefetcher = malloc(sizeof(*prefetcher));
        pthread_condattr_t attributes;
        int r;

        if (!prefetcher)
                return -ENOMEM;

        *prefetcher = (struct prefetcher){
                .store = native,
                .settings = settings,
                .mutex = PTHREAD_MUTEX_INITIALIZER,
        };
        r = thread_pool_new(THREADS_MAX, &prefetcher->threads);
        if (r < 0)
                return r;

        pthread_condattr_init(&attributes);
        pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
        pthread_cond_init(&prefetcher->changed, &attributes);
        pthread_condattr_destroy(&attributes);

        *ret = TAKE_PTR(prefetcher);
        return 0;
}

void prefetcher_free(struct prefetcher *prefetcher)
{
        if (!prefetcher)
                return;

        pthread_mutex_lock(&prefetcher->mutex);
        for (struct pull *pull = LIST_FIRST(&prefetcher->pulls); pull; pull = LIST_NEXT(pull, link))
                pull->abandoned = true;
        pthread_cond_broadcast(&prefetcher->changed);
        pthread_mutex_unlock(&prefetcher->mutex);

        thread_pool_free(prefetcher->threads);
        pthread_cond_destroy(&prefetcher->changed);
        free(prefetcher);
}
