/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Each event becomes one small signal, in order. The signals that carry properties cost several times as
 * much, so under load they trail behind: a layer that changes often is described once, and one that has
 * already gone not at all. An idle service sends everything at once.
 */
#include "bus/announce.h"

#include <search.h>
#include <stdatomic.h>

#include "bus/layer-object.h"
#include "bus/message.h"
#include "bus/objects.h"
#include "log.h"
#include "timer.h"

/* While events keep coming, the ring is read at this pace, so that writers seldom have to ring the doorbell.
 */
#define PACE_USEC (20 * USEC_PER_MSEC)
#define DESCRIBE_PACE_USEC (500 * USEC_PER_MSEC)

#define BATCH_MAX 128   /* signals before the loop gets a turn */
#define UNSENT_MAX 1024 /* past this the bus is behind: events stay in the ring, until it overflows */

/* A layer whose properties are still to be sent. */
struct stale {
        uint64_t id;
        uint64_t added_usec; /* 0 if the object manager has announced it */
        bool others_changed; /* more than its mounts */
};

struct announcer {
        struct server *server;
        lamina_watch *watch;
        sd_event_source *doorbell;
        sd_event_source *timer;

        void *stale; /* tsearch(), by id */
        bool count_changed;
        uint64_t describe_usec; /* when they are next due, on the monotonic clock */

        atomic_bool labels_wanted;
        atomic_uint n_listings;
        _Atomic uint64_t listed_usec; /* when the last one ended, on the events' clock */
};

#define LAYER_SIGNAL(member) SD_BUS_SIGNAL_WITH_ARGS(member, SD_BUS_ARGS("s", name, "o", path), 0)

const sd_bus_vtable announce_vtable[] = {
        SD_BUS_VTABLE_START(0),
        LAYER_SIGNAL("LayerAdded"),
        LAYER_SIGNAL("LayerRemoved"),
        LAYER_SIGNAL("LayerMounted"),
        LAYER_SIGNAL("LayerUnmounted"),
        LAYER_SIGNAL("LayerChanged"),
        SD_BUS_SIGNAL_WITH_ARGS("LayerEvent",
                                SD_BUS_ARGS("s", event, "s", name, "o", path, "a{ss}", labels, "b", complete),
                                0),
        LAYER_SIGNAL("TagAdded"),
        LAYER_SIGNAL("TagRemoved"),
        SD_BUS_SIGNAL_WITH_ARGS("ImageEvicted", SD_BUS_ARGS("s", name), 0),
        SD_BUS_SIGNAL_WITH_ARGS("SettingChanged", SD_BUS_ARGS("s", name), 0),
        SD_BUS_SIGNAL("Resynchronized", "", 0),
        SD_BUS_SIGNAL("Closing", "", 0),
        SD_BUS_VTABLE_END,
};

static const char *const layer_signals[] = {
        [LAMINA_EVENT_ADDED] = "LayerAdded",     [LAMINA_EVENT_REMOVED] = "LayerRemoved",
        [LAMINA_EVENT_MOUNTED] = "LayerMounted", [LAMINA_EVENT_UNMOUNTED] = "LayerUnmounted",
        [LAMINA_EVENT_CHANGED] = "LayerChanged", [LAMINA_EVENT_TAGGED] = "TagAdded",
        [LAMINA_EVENT_UNTAGGED] = "TagRemoved",
};

void announcer_listing_begin(struct announcer *announcer)
{
        if (announcer)
                atomic_fetch_add(&announcer->n_listings, 1);
}

/* A layer shows a moment before its event is stamped, hence the margin. */
void announcer_listing_end(struct announcer *announcer)
{
        if (!announcer)
                return;

        atomic_store(&announcer->listed_usec, now_usec(CLOCK_REALTIME) + USEC_PER_SEC);
        atomic_fetch_sub(&announcer->n_listings, 1);
}

void announcer_want_labels(struct announcer *announcer)
{
        if (announcer)
                atomic_store(&announcer->labels_wanted, true);
}

static int compare(const void *a, const void *b)
{
        const uint64_t *x = a, *y = b;

        return *x == *y ? 0 : *x < *y ? -1 : 1;
}

static struct stale *stale_find(struct announcer *announcer, uint64_t id)
{
        struct stale **node = tfind(&id, &announcer->stale, compare);

        return node ? *node : NULL;
}

static void stale_free(struct announcer *announcer, struct stale *stale)
{
        tdelete(stale, &announcer->stale, compare);
        free(stale);
}

static int mark_stale(struct announcer *announcer, const struct lamina_event *event)
{
        struct stale *stale = stale_find(announcer, event->id);

        if (!stale) {
                stale = calloc(1, sizeof(*stale));
                if (!stale)
                        return -ENOMEM;

                stale->id = event->id;
                if (!tsearch(stale, &announcer->stale, compare)) {
                        free(stale);
                        return -ENOMEM;
                }
        }

        if (event->type == LAMINA_EVENT_ADDED)
                stale->added_usec = event->usec ?: 1;
        else if (event->type != LAMINA_EVENT_MOUNTED && event->type != LAMINA_EVENT_UNMOUNTED)
                stale->others_changed = true;
        return 0;
}

static int retract(struct announcer *announcer, uint64_t id)
{
        struct stale *stale = stale_find(announcer, id);
        bool unseen = stale && atomic_load(&announcer->n_listings) == 0 &&
                      stale->added_usec > atomic_load(&announcer->listed_usec);

        if (stale)
                stale_free(announcer, stale);
        if (unseen)
                return 0;
        return sd_bus_emit_interfaces_removed(announcer->server->bus, LAYER_PATH(id), LAYER_INTERFACE, NULL);
}

#define emit(announcer, ...)                                                                                 \
        sd_bus_emit_signal((announcer)->server->bus, LAMINA_BUS_PATH, LAMINA_BUS_INTERFACE, __VA_ARGS__)

static int emit_with_labels(struct announcer *announcer, const struct lamina_event *event)
{
        _cleanup_(sd_bus_message_unrefp) sd_bus_message *signal = NULL;
        int complete = !!(event->flags & LAMINA_EVENT_ALL_LABELS), r;

        r = sd_bus_message_new_signal(announcer->server->bus, &signal, LAMINA_BUS_PATH, LAMINA_BUS_INTERFACE,
                                      "LayerEvent");
        if (r >= 0)
                r = sd_bus_message_append(signal, "sso", lamina_event_name(event->type), PLAIN(event->name),
                                          LAYER_PATH(event->id));
        if (r >= 0)
                r = sd_bus_message_open_container(signal, 'a', "{ss}");
        for (size_t i = 0; i < event->n_labels && r >= 0; i++)
                r = sd_bus_message_append(signal, "{ss}", event->labels[i].key, event->labels[i].value);
        if (r >= 0)
                r = sd_bus_message_close_container(signal);
        if (r >= 0)
                r = sd_bus_message_append(signal, "b", complete);
        return r < 0 ? r : sd_bus_send(NULL, signal, NULL);
}

static int announce(struct announcer *announcer, const struct lamina_event *event)
{
        int r;

        if (event->type == LAMINA_EVENT_LOST) {
                log_info("fell behind the store's events, and resynchronized");
                tdestroy(TAKE_PTR(announcer->stale), free);
                announcer->count_changed = true;
                return emit(announcer, "Resynchronized", NULL);
        }
        if (event->type == LAMINA_EVENT_CHANGED && event->id == 0)
                return emit(announcer, "SettingChanged", "s", PLAIN(event->name));
        if (event->type == LAMINA_EVENT_EVICTED)
                return emit(announcer, "ImageEvicted", "s", PLAIN(event->name));
        if (event->type >= ELEMENTSOF(layer_signals) || !layer_signals[event->type])
                return 0;

        r = emit(announcer, layer_signals[event->type], "so", PLAIN(event->name), LAYER_PATH(event->id));
        if (r < 0 || event->id == 0)
                return r;

        if (atomic_load(&announcer->labels_wanted) && event->type <= LAMINA_EVENT_CHANGED &&
            (r = emit_with_labels(announcer, event)) < 0 && r != -ENOTCONN)
                log_warning_errno(r, "cannot announce the labels of \"%s\"", event->name);

        if (event->type == LAMINA_EVENT_ADDED || event->type == LAMINA_EVENT_REMOVED)
                announcer->count_changed = true;
        return event->type == LAMINA_EVENT_REMOVED ? retract(announcer, event->id)
                                                   : mark_stale(announcer, event);
}

/* These fail only if the layer has gone meanwhile, which is announced next, or is too large to describe. */
static void describe(struct announcer *announcer, const struct stale *stale)
{
        const char *path = LAYER_PATH(stale->id);
        sd_bus *bus = announcer->server->bus;

        /* The getters run for nobody. */
        announcer->server->caller = NULL;

        if (stale->added_usec != 0)
                (void) sd_bus_emit_interfaces_added(bus, path, LAYER_INTERFACE, NULL);
        else if (stale->others_changed)
                (void) sd_bus_emit_properties_changed_strv(bus, path, LAYER_INTERFACE, NULL);
        else
                (void) sd_bus_emit_properties_changed(bus, path, LAYER_INTERFACE, "Mounts", NULL);
}

/* These two return how much of the batch they used. */
static unsigned announce_batch(struct announcer *announcer)
{
        struct lamina_event event = { .struct_size = sizeof(event) };
        unsigned count = 0;

        for (; count < BATCH_MAX && lamina_watch_next(announcer->watch, &event) > 0; count++) {
                int r = announce(announcer, &event);

                if (r < 0 && r != -ENOTCONN)
                        log_warning_errno(r, "cannot announce that \"%s\" was %s", event.name,
                                          lamina_event_name(event.type));
        }
        return count;
}

static unsigned describe_batch(struct announcer *announcer)
{
        uint64_t now = now_usec(CLOCK_MONOTONIC);
        unsigned count = 0;

        if (now < announcer->describe_usec || (!announcer->stale && !announcer->count_changed))
                return 0;

        /* A tree's root is a node, and a node starts with the pointer to its item. */
        for (; count < BATCH_MAX && announcer->stale; count++) {
                struct stale *stale = *(struct stale **) announcer->stale;

                describe(announcer, stale);
                stale_free(announcer, stale);
        }
        if (announcer->stale)
                return count;

        /* No list means all that can change. With a list, sd-bus aborts if an interface has several tables.
         */
        if (TAKE_VALUE(announcer->count_changed, false))
                (void) sd_bus_emit_properties_changed_strv(announcer->server->bus, LAMINA_BUS_PATH,
                                                           LAMINA_BUS_INTERFACE, NULL);
        announcer->describe_usec = now + DESCRIBE_PACE_USEC;
        return count;
}

/* Either the timer or the doorbell is armed, never both. */
static int announcer_run(struct announcer *announcer)
{
        uint64_t n_unsent = 0;
        unsigned n_events;

        if (sd_bus_get_n_queued_write(announcer->server->bus, &n_unsent) >= 0 && n_unsent > UNSENT_MAX) {
                timer_start(announcer->timer, PACE_USEC);
                return 0;
        }

        n_events = announce_batch(announcer);
        if (n_events == BATCH_MAX || describe_batch(announcer) == BATCH_MAX)
                timer_start(announcer->timer, 0);
        else if (n_events > 0 || announcer->stale || announcer->count_changed)
                timer_start(announcer->timer, PACE_USEC);
        else
                return sd_event_source_set_enabled(announcer->doorbell, SD_EVENT_ONESHOT);
        return 0;
}

static int on_doorbell(_unused_ sd_event_source *source, _unused_ int fd, _unused_ uint32_t events,
                       void *announcer)
{
        return announcer_run(announcer);
}

static int on_timer(_unused_ sd_event_source *source, _unused_ uint64_t usec, void *announcer)
{
        return announcer_run(announcer);
}

int announcer_new(struct server *server, struct announcer **ret)
{
        struct announcer *announcer = calloc(1, sizeof(*announcer));
        int r;

        if (!announcer)
                return log_error_errno(-ENOMEM, "cannot watch the store");
        announcer->server = server;

        r = lamina_watch_open(server->store, &announcer->watch);
        if (r < 0) {
                log_error("%s", lamina_last_error());
                free(announcer);
                return r;
        }

        r = timer_new(server->event, on_timer, announcer, &announcer->timer);
        if (r >= 0)
                r = sd_event_add_io(server->event, &announcer->doorbell, lamina_watch_fd(announcer->watch),
                                    EPOLLIN, on_doorbell, announcer);
        if (r >= 0)
                r = sd_event_source_set_enabled(announcer->doorbell, SD_EVENT_ONESHOT);
        if (r < 0) {
                announcer_free(announcer);
                return log_error_errno(r, "cannot watch the store");
        }

        *ret = announcer;
        return 0;
}

void announcer_free(struct announcer *announcer)
{
        if (!announcer)
                return;

        sd_event_source_disable_unref(announcer->doorbell);
        sd_event_source_disable_unref(announcer->timer);
        lamina_watch_close(announcer->watch);
        tdestroy(announcer->stale, free);
        free(announcer);
}
