/* SPDX-License-Identifier: Apache-2.0 */
#include "eviction.h"

#include "log.h"
#include "timer.h"

#define PAUSE_USEC (100 * USEC_PER_MSEC) /* between passes, however many events come */
#define RETRY_USEC (10 * USEC_PER_SEC)
#define EVENTS_AT_A_TIME 65536

/* Either a pass runs, or the timer does, or the timer and the doorbell are both armed. */
struct eviction {
        struct work pass;
        lamina_store *store;
        lamina_watch *watch;
        struct worker_pool *workers;
        sd_event_source *doorbell;
        sd_event_source *timer;
        uint64_t again_usec;
        bool pausing;
        bool stopped;
};

/* Any event may have changed what can be evicted, so they are read only for the log and to clear the bell. */
static void pass_run(struct work *work)
{
        struct eviction *eviction = CONTAINER_OF(work, struct eviction, pass);
        struct lamina_event event = { .struct_size = sizeof(event) };

        for (int i = 0; i < EVENTS_AT_A_TIME && lamina_watch_next(eviction->watch, &event) > 0; i++)
                if (event.type == LAMINA_EVENT_EVICTED)
                        log_info("%s was evicted to keep space free", event.name);

        if (lamina_store_make_room(eviction->store, &eviction->again_usec) < 0) {
                log_warning("%s", lamina_last_error());
                eviction->again_usec = RETRY_USEC;
        }
}

static void pass_done(struct work *work)
{
        struct eviction *eviction = CONTAINER_OF(work, struct eviction, pass);

        eviction->pausing = true;
        timer_start(eviction->timer, PAUSE_USEC);
}

static int start_pass(struct eviction *eviction)
{
        (void) sd_event_source_set_enabled(eviction->doorbell, SD_EVENT_OFF);
        (void) sd_event_source_set_enabled(eviction->timer, SD_EVENT_OFF);
        if (!eviction->stopped)
                worker_submit(eviction->workers, &eviction->pass);
        return 0;
}

static int on_doorbell(_unused_ sd_event_source *source, _unused_ int fd, _unused_ uint32_t events,
                       void *eviction)
{
        return start_pass(eviction);
}

static int on_timer(sd_event_source *timer, _unused_ uint64_t usec, void *userdata)
{
        struct eviction *eviction = userdata;
        uint64_t again = eviction->again_usec;

        if (!TAKE_VALUE(eviction->pausing, false) || again <= PAUSE_USEC)
                return start_pass(eviction);

        timer_start(timer, again == UINT64_MAX ? again : again - PAUSE_USEC);
        return sd_event_source_set_enabled(eviction->doorbell, SD_EVENT_ONESHOT);
}

int eviction_new(sd_event *event, lamina_store *store, struct eviction **ret)
{
        struct eviction *eviction = malloc(sizeof(*eviction));
        int r;

        if (!eviction)
                return log_error_errno(-ENOMEM, "cannot watch the free space");
        *eviction = (struct eviction){ .pass = { .run = pass_run, .done = pass_done }, .store = store };

        r = lamina_watch_open(store, &eviction->watch);
        if (r >= 0)
                r = worker_pool_new(event, 1, &eviction->workers);
        if (r >= 0)
                r = timer_new(event, on_timer, eviction, &eviction->timer);
        if (r >= 0)
                r = sd_event_add_io(event, &eviction->doorbell, lamina_watch_fd(eviction->watch), EPOLLIN,
                                    on_doorbell, eviction);
        if (r < 0) {
                eviction_free(eviction);
                return log_error_errno(r, "cannot watch the free space");
        }

        *ret = eviction;
        return start_pass(eviction);
}

void eviction_stop(struct eviction *eviction)
{
        if (eviction)
                eviction->stopped = true;
}

bool eviction_is_idle(const struct eviction *eviction)
{
        return !eviction || worker_pool_is_idle(eviction->workers);
}

void eviction_free(struct eviction *eviction)
{
        if (!eviction)
                return;

        sd_event_source_disable_unref(eviction->doorbell);
        sd_event_source_disable_unref(eviction->timer);
        worker_pool_free(eviction->workers);
        lamina_watch_close(eviction->watch);
        free(eviction);
}
