/* SPDX-License-Identifier: Apache-2.0 */
#include "remote/job.h"

#include "base/error.h"

#define JOB_INTERFACE "org.lamina.Job1"

/* Half of the 200 ms within which a callback is promised progress. */
#define POLL_USEC UINT64_C(100000)

static int job_wait(struct remote *remote, const char *path, struct reply *state)
{
        _cleanup_(request_done) struct request request;
        uint64_t timeout_usec = POLL_USEC;

        request_begin_at(&request, remote, path, JOB_INTERFACE, "Wait");
        request_basic(&request, DBUS_TYPE_UINT64, &timeout_usec);
        return request_send(&request, "basa{sv}", state);
}

static int job_cancel(struct remote *remote, const char *path)
{
        _cleanup_(request_done) struct request request;

        request_begin_at(&request, remote, path, JOB_INTERFACE, "Cancel");
        return request_send(&request, "", NULL);
}

static void report_warnings(struct reply *state, const struct job_callbacks *callbacks)
{
        _cleanup_free_ const char **warnings = reply_read_texts(&state->next, NULL);

        for (const char **warning = warnings; callbacks->warning && warning && *warning; warning++)
                callbacks->warning(callbacks->userdata, *warning);
}

/* Returns whether to cancel. */
static bool report_progress(const struct reply *state, const struct job_callbacks *callbacks)
{
        struct lamina_progress progress = { .struct_size = sizeof(progress), .step = "", .subject = "" };

        if (!callbacks->progress)
                return false;

        reply_lookup(state, "step", DBUS_TYPE_STRING, &progress.step);
        reply_lookup(state, "subject", DBUS_TYPE_STRING, &progress.subject);
        reply_lookup(state, "done", DBUS_TYPE_UINT64, &progress.done);
        reply_lookup(state, "total", DBUS_TYPE_UINT64, &progress.total);
        if (!*progress.step)
                progress.step = "wait";
        return callbacks->progress(callbacks->userdata, &progress) != 0;
}

/* A cancelled job is followed to its end too: only then is its work undone, or known to have succeeded. */
static int follow(struct remote *remote, const char *path, const struct job_callbacks *callbacks,
                  struct reply *state)
{
        for (bool cancelled = false;;) {
                dbus_bool_t finished;
                int r;

                r = job_wait(remote, path, state);
                if (r < 0)
                        return r;

                reply_read(&state->next, &finished);
                report_warnings(state, callbacks);
                if (finished)
                        return 0;

                if (!cancelled && (relay_has_failed(callbacks->relay) || report_progress(state, callbacks))) {
                        r = job_cancel(remote, path);
                        if (r < 0)
                                return r;
                        cancelled = true;
                }
        }
}

int job_run(struct request *request, const struct job_callbacks *callbacks, struct reply *results)
{
        _cleanup_(reply_done) struct reply started = { 0 }, ignored = { 0 };
        const char *path;
        int r;

        option_switch(request, "tied", true);
        r = request_send(request, "o", &started);
        if (r >= 0) {
                reply_read(&started.next, &path);
                r = follow(request->remote, path, callbacks, results ?: &ignored);
        }
        return callbacks->relay ? relay_close(callbacks->relay, r) : r;
}
