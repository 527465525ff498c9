/* SPDX-License-Identifier: Apache-2.0 */
/*
 * A slow call, as an object that shows its progress and can be cancelled. Its method reads the arguments,
 * calls job_begin(), which answers the caller with the object's path, and then does the work.
 */
#pragma once

#include "bus/call.h"

#define JOBS_MAX 2048 /* running at once */

int job_objects_add(struct server *server, sd_bus *bus);

/* These are for the loop. job_new() sets `call->job` or `call->error`. */
int job_new(struct call *call);
bool job_finish(struct job *job); /* false if it never began, so that the call still needs an answer */
void jobs_cancel_tied(const struct peer *peer);
void jobs_cancel_all(struct server *server);
void jobs_free_all(struct server *server);

/* The rest is for the job's method. */
int job_begin(struct call *call);

/* A lamina_progress_fn and a lamina_warning_fn, with the call as their userdata. */
int job_progress(void *userdata, const struct lamina_progress *progress);
void job_warning(void *userdata, const char *message);
#define JOB_CALLBACKS(call) .progress = job_progress, .warning = job_warning, .userdata = (call)

/* The open a{sv} of results, to which the method appends. */
sd_bus_message *job_results(struct job *job);

/*
 * For a job whose first result is a list, to which a callback appends, noting failure in `call->list_result`.
 * The first stands in for job_begin(). The second takes the library call's result.
 */
int job_begin_list(struct call *call, const char *name, const char *signature);
int job_end_list(struct call *call, int result);

/* Gives a new layer as the job's result, and passes its handle to call_keep_layer(). */
int job_return_layer(struct call *call, lamina_layer *layer, bool hold);
