/* SPDX-License-Identifier: Apache-2.0 */
#include "bus/job-private.h"

#include <stdio.h>
#include <string.h>

#include "timer.h"

#define JOBS_PER_USER_MAX 128 /* for one who is not trusted */
#define ANNOUNCE_USEC (250 * USEC_PER_MSEC)
#define LINGER_USEC (60 * USEC_PER_SEC)

int job_progress(void *userdata, const struct lamina_progress *progress)
{
        struct job *job = ((struct call *) userdata)->job;
        struct job_progress now = { .done = progress->done,
                                    .total = progress->total,
                                    .downloaded_bytes = progress->downloaded_bytes,
                                    .spared_bytes = progress->spared_bytes };

        (void) snprintf(now.step, sizeof(now.step), "%s", progress->step);
        (void) snprintf(now.subject, sizeof(now.subject), "%s", progress->subject ?: "");

        LOCKED(&job->mutex);
        job->progress = now;
        return atomic_load(&job->cancelled);
}

void job_warning(void *userdata, const char *message)
{
        struct job *job = ((struct call *) userdata)->job;

        LOCKED(&job->mutex);
        char *copy = job->n_warnings < WARNINGS_MAX ? strdup(PLAIN(message)) : NULL;

        if (copy)
                job->warnings[job->n_warnings++] = copy;
        else
                job->n_lost_warnings++;
}

sd_bus_message *job_results(struct job *job)
{
        return job->results;
}

int job_begin_list(struct call *call, const char *name, const char *signature)
{
        int r = message_open_entry(call->job->results, name, signature);

        if (r >= 0)
                r = sd_bus_message_open_container(call->job->results, 'a', signature + 1);
        return r < 0 ? r : job_begin(call);
}

int job_end_list(struct call *call, int result)
{
        int r = result < 0 ? call_library(call, result) : call->list_result;

        if (r >= 0)
                r = sd_bus_message_close_container(call->job->results);
        return r < 0 ? r : message_close_entry(call->job->results);
}

int job_return_layer(struct call *call, lamina_layer *layer, bool hold)
{
        int appended = sd_bus_message_append(call->job->results, "{sv}{sv}", "layer", "o",
                                             LAYER_PATH(lamina_layer_id(layer)), "chain-id", "s",
                                             lamina_layer_chain_id(layer));
        int r = call_keep_layer(call, layer, hold && appended >= 0);

        return appended < 0 ? appended : r;
}

static int on_wait_over(_unused_ sd_event_source *timer, _unused_ uint64_t usec, void *job)
{
        job_answer_waiter(job);
        return 0;
}

static void job_free(struct job *job)
{
        struct job **link = &job->server->jobs;

        while (*link != job)
                link = &(*link)->next;
        *link = job->next;

        for (size_t i = 0; i < job->n_warnings; i++)
                free(job->warnings[i]);
        sd_event_source_disable_unref(job->timer);
        sd_event_source_disable_unref(job->waiter_timer);
        sd_bus_message_unref(job->results);
        sd_bus_error_free(&job->error);
        free(job);
}

static void show_progress(struct job *job)
{
        struct job_progress now = job_current_progress(job);

        if (now.done == job->shown.done && now.total == job->shown.total &&
            strcmp(now.step, job->shown.step) == 0 && strcmp(now.subject, job->shown.subject) == 0)
                return;

        job->shown = now;
        if (job->server->bus)
                (void) sd_bus_emit_properties_changed(job->server->bus, OBJECT_PATH(JOBS_PATH, job->id),
                                                      JOB_INTERFACE, "Step", "Done", "Total", NULL);
}

static int on_timer(sd_event_source *timer, _unused_ uint64_t usec, void *userdata)
{
        struct job *job = userdata;

        if (!job->call) {
                job_free(job);
                return 0;
        }

        show_progress(job);
        timer_start(timer, ANNOUNCE_USEC);
        return 0;
}

static void on_begun(struct work *notice)
{
        struct job *job = CONTAINER_OF(notice, struct job, notice);

        job->begun = true;
        if (job->call->tied && job->abandoned)
                atomic_store(&job->cancelled, true);

        (void) sd_bus_send(NULL, job->call->reply, NULL);
        timer_start(job->timer, ANNOUNCE_USEC);
}

int job_begin(struct call *call)
{
        struct job *job = call->job;
        int r = sd_bus_message_append(call->reply, "o", OBJECT_PATH(JOBS_PATH, job->id));

        if (r < 0)
                return r;

        job->notice.done = on_begun;
        worker_notify(job->server->job_workers, &job->notice);
        return 0;
}

bool job_finish(struct job *job)
{
        struct call *call = job->call;
        int r;

        if (!job->begun) {
                job_free(job);
                return false;
        }

        r = call->result;
        if (r >= 0)
                r = sd_bus_message_close_container(job->results);
        if (r >= 0)
                r = sd_bus_message_seal(job->results, 1, 0);
        if (r < 0 && !sd_bus_error_is_set(&call->error))
                call_fail(call, r, "cannot keep the job's results: %s", strerrordesc_np(-r));
        if (r == -ECANCELED && job->server->stopping)
                call_fail(call, r, "%s was cancelled: the service is stopping", job->operation);
        if (r < 0)
                (void) sd_bus_error_move(&job->error, &call->error);

        job->call = NULL;
        show_progress(job);
        job_answer_waiter(job);
        if (job->server->bus)
                (void) sd_bus_emit_signal(job->server->bus, OBJECT_PATH(JOBS_PATH, job->id), JOB_INTERFACE,
                                          "Finished", "s", job->error.name ?: "");
        timer_start(job->timer, LINGER_USEC);
        return true;
}

static int check_room(struct call *call)
{
        unsigned n_running = 0, n_own = 0;

        if (call->server->stopping)
                return call_fail(call, -ESHUTDOWN, "the service is stopping");

        for (const struct job *job = call->server->jobs; job; job = job->next) {
                n_running += !!job->call;
                n_own += job->call && job->uid == call->peer->uid;
        }
        if (n_running >= JOBS_MAX || (!call->peer->trusted && n_own >= JOBS_PER_USER_MAX))
                return call_fail(call, -ENOBUFS, "too many jobs are running (wait for one, or cancel one)");
        return 0;
}

int job_new(struct call *call)
{
        struct server *server = call->server;
        struct job *job;
        int r;

        r = check_room(call);
        if (r < 0)
                return r;

        job = malloc(sizeof(*job));
        if (!job)
                return call_fail(call, -ENOMEM, "out of memory");

        *job = (struct job){
                .server = server,
                .next = server->jobs,
                .id = ++server->last_job_id,
                .uid = call->peer->uid,
                .call = call,
                .abandoned = call->peer->gone,
                .mutex = PTHREAD_MUTEX_INITIALIZER,
        };
        server->jobs = job;
        (void) snprintf(job->operation, sizeof(job->operation), "%s",
                        sd_bus_message_get_member(call->message));

        r = timer_new(server->event, on_timer, job, &job->timer);
        if (r >= 0)
                r = timer_new(server->event, on_wait_over, job, &job->waiter_timer);
        /* This message is never sent: it only holds the results until Wait() copies them. */
        if (r >= 0)
                r = sd_bus_message_new_signal(sd_bus_message_get_bus(call->message), &job->results, JOBS_PATH,
                                              JOB_INTERFACE, "Results");
        if (r >= 0)
                r = sd_bus_message_open_container(job->results, 'a', "{sv}");
        if (r < 0) {
                job_free(job);
                return call_fail(call, r, "cannot start a job: %s", strerrordesc_np(-r));
        }

        call->job = job;
        return 0;
}

void jobs_cancel_tied(const struct peer *peer)
{
        for (struct job *job = peer->server->jobs; job; job = job->next) {
                if (!job->call || job->call->peer != peer)
                        continue;

                job->abandoned = true;
                if (job->begun && job->call->tied)
                        atomic_store(&job->cancelled, true);
        }
}

void jobs_cancel_all(struct server *server)
{
        for (struct job *job = server->jobs; job; job = job->next)
                atomic_store(&job->cancelled, true);
}

void jobs_free_all(struct server *server)
{
        while (server->jobs)
                job_free(server->jobs);
}
