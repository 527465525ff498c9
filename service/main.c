/* SPDX-License-Identifier: Apache-2.0 */
/* laminad: one more client of the store, which direct clients never wait for. */
#include <lamina.h>
#include <signal.h>
#include <sys/resource.h>
#include <systemd/sd-daemon.h>

#include "arguments.h"
#include "bus/server.h"
#include "common/closed-stdio.h"
#include "eviction.h"
#include "log.h"
#include "snapshotter/snapshotter.h"
#include "timer.h"
#include "upkeep.h"

#define EXIT_USAGE 2

/* How long calls in progress get to finish after SIGTERM. */
#define STOP_USEC (20 * USEC_PER_SEC)

struct service {
        sd_event *event;
        lamina_store *store;
        struct upkeep *upkeep;
        struct eviction *eviction;
        struct server *server;
        struct snapshotter *snapshotters[SNAPSHOTTERS_MAX];
        size_t n_snapshotters;
};

/* Each mount and each job holds descriptors, and nothing here uses select(). */
static void raise_descriptor_limit(void)
{
        struct rlimit limit;

        if (getrlimit(RLIMIT_NOFILE, &limit) < 0)
                return;
        limit.rlim_cur = limit.rlim_max;
        (void) setrlimit(RLIMIT_NOFILE, &limit);
}

static int on_signal(sd_event_source *source, _unused_ const struct signalfd_siginfo *info, void *userdata)
{
        *(bool *) userdata = true;
        return sd_event_source_set_enabled(source, SD_EVENT_OFF);
}

static int on_deadline(_unused_ sd_event_source *source, _unused_ uint64_t usec, void *userdata)
{
        *(bool *) userdata = true;
        return 0;
}

/* Before the first thread, since threads inherit the signal mask. */
static int open_loop(struct service *service, bool *stop_requested)
{
        static const int signals[] = { SIGTERM, SIGINT };
        sigset_t mask;
        int r;

        (void) signal(SIGPIPE, SIG_IGN);
        r = sd_event_new(&service->event);
        if (r < 0)
                return r;

        sigemptyset(&mask);
        for (size_t i = 0; i < ELEMENTSOF(signals); i++) {
                sigaddset(&mask, signals[i]);
                pthread_sigmask(SIG_BLOCK, &mask, NULL);
                r = sd_event_add_signal(service->event, NULL, signals[i], on_signal, stop_requested);
                if (r < 0)
                        return r;
        }
        return sd_event_set_watchdog(service->event, true);
}

static int add_snapshotter(struct service *service, const char *spec, int listen_fd)
{
        int r;

        if (service->n_snapshotters == SNAPSHOTTERS_MAX)
                return log_error_errno(-E2BIG, "cannot serve more than %d snapshotters", SNAPSHOTTERS_MAX);

        r = snapshotter_start(lamina_store_root(service->store), spec, listen_fd,
                              &service->snapshotters[service->n_snapshotters]);
        if (r < 0)
                return r;

        service->n_snapshotters++;
        return 0;
}

/* A socket from systemd gets the settings of the --snapshotter that names it, else the defaults. */
static int start_snapshotters(struct service *service, struct arguments *arguments)
{
        int n_sockets = sd_listen_fds(true), r = 0;

        for (int fd = SD_LISTEN_FDS_START; fd < SD_LISTEN_FDS_START + n_sockets && r >= 0; fd++) {
                const char *spec = NULL;

                for (size_t i = 0; i < arguments->n_snapshotters && !spec; i++)
                        if (arguments->snapshotters[i] &&
                            snapshotter_socket_matches(arguments->snapshotters[i], fd) > 0)
                                spec = TAKE_PTR(arguments->snapshotters[i]);
                r = add_snapshotter(service, spec, fd);
        }

        for (size_t i = 0; i < arguments->n_snapshotters && r >= 0; i++)
                if (arguments->snapshotters[i])
                        r = add_snapshotter(service, arguments->snapshotters[i], -1);
        return r;
}

static int open_store(const char *root, lamina_store **ret)
{
        struct lamina_store_options options = { sizeof(options),
                                                .flags = LAMINA_STORE_DIRECT | LAMINA_STORE_DEDICATED };
        int r = lamina_store_open(root, &options, ret);

        if (r != -ENOTEMPTY)
                return r;

        options.flags = LAMINA_STORE_DIRECT;
        r = lamina_store_open(root, &options, ret);
        if (r >= 0)
                log_warning("made a new store in %s, among other files", lamina_store_root(*ret));
        return r;
}

static int service_start(struct service *service, struct arguments *arguments)
{
        int r;

        r = open_store(arguments->root, &service->store);
        if (r < 0) {
                log_error("%s", lamina_last_error());
                return r;
        }

        r = upkeep_new(service->event, service->store, &service->upkeep);
        if (r >= 0)
                r = server_new(service->event, service->store, arguments->bus, arguments->listen,
                               &service->server);

        /* After the bus, since it may evict at once, and that must be announced. */
        if (r >= 0)
                r = eviction_new(service->event, service->store, &service->eviction);
        return r < 0 ? r : start_snapshotters(service, arguments);
}

static int service_run(struct service *service, const bool *stop_requested)
{
        log_info("serving %s", lamina_store_root(service->store));
        (void) sd_notify(false, "READY=1");

        while (!*stop_requested) {
                int r = sd_event_run(service->event, UINT64_MAX);

                if (r < 0)
                        return log_error_errno(r, "cannot wait for events");
                if (server_has_lost_bus(service->server))
                        return log_error_errno(-ECONNRESET, "lost the bus");
        }
        return 0;
}

/* Takes no new work, and runs the loop until what was begun has ended. */
static int service_wind_down(struct service *service)
{
        _cleanup_(sd_event_source_disable_unrefp) sd_event_source *deadline = NULL;
        bool too_late = false;
        int r;

        (void) sd_notify(false, "STOPPING=1");
        if (service->server)
                server_stop(service->server);
        if (service->upkeep)
                upkeep_stop(service->upkeep);
        eviction_stop(service->eviction);

        r = timer_new(service->event, on_deadline, &too_late, &deadline);
        if (r < 0)
                return r;
        timer_start(deadline, STOP_USEC);

        while ((service->server && !server_is_idle(service->server)) ||
               (service->upkeep && !upkeep_is_idle(service->upkeep)) ||
               !eviction_is_idle(service->eviction)) {
                r = too_late ? -ETIMEDOUT : sd_event_run(service->event, UINT64_MAX);
                if (r < 0)
                        return r;
        }
        return 0;
}

static void service_stop(struct service *service)
{
        int r = service_wind_down(service);

        if (service->server)
                server_hand_over(service->server);

        /* Threads still use the store, so it cannot be closed. To the store, this is a client that died. */
        if (r < 0) {
                log_error_errno(r, "leaving unfinished calls to be cleaned up");
                _exit(EXIT_FAILURE);
        }

        while (service->n_snapshotters > 0)
                snapshotter_stop(service->snapshotters[--service->n_snapshotters]);
        server_free(service->server);
        upkeep_free(service->upkeep);
        eviction_free(service->eviction);
        lamina_store_close(service->store);
}

int main(int argc, char **argv)
{
        struct service service = { 0 };
        struct arguments arguments;
        bool stop_requested = false;
        int r;

        (void) stdio_fill();
        log_open();
        r = arguments_parse(argc, argv, &arguments);
        if (r <= 0)
                return r < 0 ? EXIT_USAGE : EXIT_SUCCESS;

        /* Callers pass their own; the library would apply ours to those who have none. */
        (void) unsetenv("SOURCE_DATE_EPOCH");

        raise_descriptor_limit();
        r = open_loop(&service, &stop_requested);
        if (r < 0) {
                log_error_errno(r, "cannot make the event loop");
        } else {
                r = service_start(&service, &arguments);
                if (r >= 0)
                        r = service_run(&service, &stop_requested);
                service_stop(&service);
        }

        sd_event_unref(service.event);
        return r < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
