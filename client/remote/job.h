/* SPDX-License-Identifier: Apache-2.0 */
/* Running one of the service's jobs as if it were a call. */
#pragma once

#include "remote/relay.h"
#include "remote/request.h"

struct job_callbacks {
        lamina_progress_fn progress;
        lamina_warning_fn warning;
        void *userdata;
        struct relay *relay; /* that the request carries, if any; job_run() closes it */
};

#define JOB_CALLBACKS(options, relay)                                                                        \
        (&(struct job_callbacks){ (options)->progress, (options)->warning, (options)->userdata, (relay) })

/* Sends a request whose options are open, and waits. `results`, which may be NULL, is left at their a{sv}. */
int job_run(struct request *request, const struct job_callbacks *callbacks, struct reply *results);
