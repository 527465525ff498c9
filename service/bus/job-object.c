/* SPDX-License-Identifier: Apache-2.0 */
/* org.lamina.Job1. */
#include <stdio.h>
#include <string.h>

#include "bus/job-private.h"
#include "timer.h"

static bool has_warnings(struct job *job)
{
        LOCKED(&job->mutex);
        return job->n_warnings > 0;
}

static int append_warnings(struct job *job, sd_bus_message *reply)
{
        int r = sd_bus_message_open_container(reply, 'a', "s");
        char lost[64];

        LOCKED(&job->mutex);
        for (size_t i = 0; i < job->n_warnings; i++) {
                if (r >= 0)
                        r = sd_bus_message_append(reply, "s", job->warnings[i]);
                free(job->warnings[i]);
        }
        if (r >= 0 && job->n_lost_warnings > 0) {
                (void) snprintf(lost, sizeof(lost), "and %zu more warnings", job->n_lost_warnings);
                r = sd_bus_message_append(reply, "s", lost);
        }

        job->n_warnings = job->n_lost_warnings = 0;
        return r < 0 ? r : sd_bus_message_close_container(reply);
}

struct job_progress job_current_progress(struct job *job)
{
        LOCKED(&job->mutex);
        return job->progress;
}

static int append_outcome(struct job *job, sd_bus_message *reply, bool finished)
{
        struct job_progress now = job_current_progress(job);
        int r;

        if (!finished)
                return sd_bus_message_append(reply, "a{sv}", 6, "step", "s", PLAIN(now.step), "subject", "s",
                                             PLAIN(now.subject), "done", "t", now.done, "total", "t",
                                             now.total, "downloaded-bytes", "t", now.downloaded_bytes,
                                             "spared-bytes", "t", now.spared_bytes);

        r = sd_bus_message_rewind(job->results, true);
        return r < 0 ? r : sd_bus_message_copy(reply, job->results, true);
}

/* An error reply has no room for warnings, so a failed job looks unfinished until they have been fetched. */
void job_answer_waiter(struct job *job)
{
        _cleanup_(sd_bus_message_unrefp) sd_bus_message *waiter = TAKE_PTR(job->waiter), *reply = NULL;
        bool failed = sd_bus_error_is_set(&job->error), finished = !job->call && !failed;
        int r;

        if (!waiter)
                return;
        (void) sd_event_source_set_enabled(job->waiter_timer, SD_EVENT_OFF);

        if (failed && !has_warnings(job)) {
                (void) sd_bus_reply_method_error(waiter, &job->error);
                return;
        }

        r = sd_bus_message_new_method_return(waiter, &reply);
        if (r >= 0)
                r = sd_bus_message_append(reply, "b", finished);
        if (r >= 0)
                r = append_warnings(job, reply);
        if (r >= 0)
                r = append_outcome(job, reply, finished);
        if (r >= 0)
                r = sd_bus_send(NULL, reply, NULL);
        if (r < 0)
                (void) sd_bus_reply_method_errno(waiter, r, NULL);
}

static int check_caller(const struct job *job, sd_bus_error *error)
{
        const struct peer *peer = job->server->caller;

        return peer->trusted || peer->uid == job->uid
                       ? 0
                       : error_set(error, -EACCES, "the job belongs to user %u", job->uid);
}

static int on_cancel(sd_bus_message *message, void *userdata, sd_bus_error *error)
{
        struct job *job = userdata;
        int r = check_caller(job, error);

        if (r < 0)
                return r;

        atomic_store(&job->cancelled, true);
        return sd_bus_reply_method_return(message, NULL);
}

static int on_wait(sd_bus_message *message, void *userdata, sd_bus_error *error)
{
        struct job *job = userdata;
        uint64_t timeout_usec;
        int r;

        r = check_caller(job, error);
        if (r >= 0)
                r = sd_bus_message_read(message, "t", &timeout_usec);
        if (r < 0)
                return r;

        /* An earlier waiter, who may long be gone, is told of the progress so far. */
        job_answer_waiter(job);
        job->waiter = sd_bus_message_ref(message);
        if (job->call)
                timer_start(job->waiter_timer, timeout_usec ?: UINT64_MAX);
        else
                job_answer_waiter(job);
        return 1;
}

static const sd_bus_vtable job_vtable[] = {
        SD_BUS_VTABLE_START(0),
        SD_BUS_PROPERTY("Operation", "s", property_get_text, offsetof(struct job, operation),
                        SD_BUS_VTABLE_PROPERTY_CONST),
        SD_BUS_PROPERTY("User", "u", NULL, offsetof(struct job, uid), SD_BUS_VTABLE_PROPERTY_CONST),
        SD_BUS_PROPERTY("Step", "s", property_get_text, offsetof(struct job, shown.step),
                        SD_BUS_VTABLE_PROPERTY_EMITS_CHANGE),
        SD_BUS_PROPERTY("Done", "t", NULL, offsetof(struct job, shown.done),
                        SD_BUS_VTABLE_PROPERTY_EMITS_CHANGE),
        SD_BUS_PROPERTY("Total", "t", NULL, offsetof(struct job, shown.total),
                        SD_BUS_VTABLE_PROPERTY_EMITS_CHANGE),
        METHOD("Wait", ("t", timeout_usec), ("b", finished, "as", warnings, "a{sv}", results), on_wait),
        METHOD("Cancel", (NULL), (NULL), on_cancel),
        SD_BUS_SIGNAL_WITH_ARGS("Finished", SD_BUS_ARGS("s", error), 0),
        SD_BUS_VTABLE_END,
};

static int find_job(_unused_ sd_bus *bus, const char *path, _unused_ const char *interface, void *userdata,
                    void **ret, _unused_ sd_bus_error *error)
{
        const struct server *server = userdata;
        uint64_t id = object_path_id(JOBS_PATH, path);

        for (struct job *job = server->jobs; job; job = job->next)
                if (job->id == id && job->begun) {
                        *ret = job;
                        return 1;
                }
        return 0;
}

static int list_jobs(_unused_ sd_bus *bus, _unused_ const char *prefix, void *userdata, char ***ret,
                     _unused_ sd_bus_error *error)
{
        const struct server *server = userdata;
        size_t count = 0;
        char **paths;

        for (const struct job *job = server->jobs; job; job = job->next)
                count++;
        paths = calloc(count + 1, sizeof(*paths));
        if (!paths)
                return -ENOMEM;

        count = 0;
        for (const struct job *job = server->jobs; job; job = job->next)
                if (job->begun && (paths[count] = strdup(OBJECT_PATH(JOBS_PATH, job->id))))
                        count++;

        *ret = paths;
        return 0;
}

int job_objects_add(struct server *server, sd_bus *bus)
{
        int r;

        r = sd_bus_add_fallback_vtable(bus, NULL, JOBS_PATH, JOB_INTERFACE, job_vtable, find_job, server);
        return r < 0 ? r : sd_bus_add_node_enumerator(bus, NULL, JOBS_PATH, list_jobs, server);
}
