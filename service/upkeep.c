/* SPDX-License-Identifier: Apache-2.0 */
#include "upkeep.h"

#include <poll.h>
#include <stdatomic.h>

#include "log.h"
#include "timer.h"

/* Between passes. It lets the kernel drop a dead client's locks, and makes one pass serve many exits. */
#define PAUSE_USEC (150 * USEC_PER_MSEC)

/* Passes overlap, so that one that meets a slow unmount or deletion does not delay the next. */
#define PASSES_MAX 4

struct upkeep {
        lamina_store *store;
        struct worker_pool *workers;
        sd_event_source *departures;
        sd_event_source *pause;
        int reap_fd;
        unsigned n_passes;
        bool overdue; /* the pause ended while PASSES_MAX were running */
        bool stopped;
        atomic_bool draining;
};

struct pass {
        struct work work;
        struct upkeep *upkeep;
};

static void pass_run(struct work *work)
{
        struct upkeep *upkeep = CONTAINER_OF(work, struct pass, work)->upkeep;

        if (lamina_store_reap(upkeep->store) < 0)
                log_warning("%s", lamina_last_error());

        /* Deletions go on by themselves; one pass at a time waits, to report how they went. */
        if (atomic_exchange(&upkeep->draining, true))
                return;
        if (lamina_store_drain(upkeep->store) < 0)
                log_warning("%s", lamina_last_error());
        atomic_store(&upkeep->draining, false);
}

static void pass_done(struct work *work)
{
        _cleanup_free_ struct pass *pass = CONTAINER_OF(work, struct pass, work);
        struct upkeep *upkeep = pass->upkeep;

        upkeep->n_passes--;
        if (TAKE_VALUE(upkeep->overdue, false))
                timer_start(upkeep->pause, 0);
}

/*
 * An exit is reported just before the client counts as dead, and a pass clears the report. So a pass that
 * began with a report pending is followed by another.
 */
static int on_pause_end(sd_event_source *timer, _unused_ uint64_t usec, void *userdata)
{
        struct upkeep *upkeep = userdata;
        struct pass *pass;
        bool reported;

        if (upkeep->stopped)
                return 0;
        if (upkeep->n_passes == PASSES_MAX) {
                upkeep->overdue = true;
                return 0;
        }

        reported = poll(&(struct pollfd){ .fd = upkeep->reap_fd, .events = POLLIN }, 1, 0) > 0;
        pass = malloc(sizeof(*pass));
        if (pass) {
                *pass = (struct pass){ { .run = pass_run, .done = pass_done }, upkeep };
                upkeep->n_passes++;
                worker_submit(upkeep->workers, &pass->work);
        }

        if (reported || !pass)
                timer_start(timer, PAUSE_USEC);
        return sd_event_source_set_enabled(upkeep->departures, reported ? SD_EVENT_OFF : SD_EVENT_ONESHOT);
}

static int on_departure(_unused_ sd_event_source *source, _unused_ int fd, _unused_ uint32_t events,
                        void *userdata)
{
        struct upkeep *upkeep = userdata;

        timer_start(upkeep->pause, PAUSE_USEC / 8);
        return 0;
}

static int upkeep_start(struct upkeep *upkeep, sd_event *event)
{
        int r;

        r = worker_pool_new(event, PASSES_MAX, &upkeep->workers);
        if (r < 0)
                return r;
        r = timer_new(event, on_pause_end, upkeep, &upkeep->pause);
        if (r < 0)
                return r;
        r = sd_event_add_io(event, &upkeep->departures, upkeep->reap_fd, EPOLLIN, on_departure, upkeep);
        if (r < 0)
                return r;

        /* For those who died while no service ran. */
        timer_start(upkeep->pause, 0);
        return sd_event_source_set_enabled(upkeep->departures, SD_EVENT_OFF);
}

int upkeep_new(sd_event *event, lamina_store *store, struct upkeep **ret)
{
        int reap_fd = lamina_store_reap_fd(store), r;
        struct upkeep *upkeep;

        if (reap_fd < 0) {
                log_error("%s", lamina_last_error());
                return reap_fd;
        }

        upkeep = malloc(sizeof(*upkeep));
        if (!upkeep)
                return log_error_errno(-ENOMEM, "cannot watch for dead clients");
        *upkeep = (struct upkeep){ .store = store, .reap_fd = reap_fd };

        r = upkeep_start(upkeep, event);
        if (r < 0) {
                upkeep_free(upkeep);
                return log_error_errno(r, "cannot watch for dead clients");
        }

        *ret = upkeep;
        return 0;
}

void upkeep_stop(struct upkeep *upkeep)
{
        upkeep->stopped = true;
}

bool upkeep_is_idle(const struct upkeep *upkeep)
{
        return worker_pool_is_idle(upkeep->workers);
}

void upkeep_free(struct upkeep *upkeep)
{
        if (!upkeep)
                return;

        sd_event_source_disable_unref(upkeep->departures);
        sd_event_source_disable_unref(upkeep->pause);
        worker_pool_free(upkeep->workers);
        free(upkeep);
}
