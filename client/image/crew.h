/* SPDX-License-Identifier: Apache-2.0 */
/* Running one job for each layer of an image, several at once. */
#pragma once

#include "image/observer.h"

struct crew;

struct crew_job {
        struct crew *crew;
        size_t index;
        bool counted; /* against the limit on jobs at once */
};

typedef int (*crew_fn)(void *userdata, struct crew_job *job);

/*
 * Starts the jobs in order, `limit` at once (0 is the default), and waits for them. The first failure stops
 * the observer, so that the others end too, and is the result, with its message.
 */
int crew_run(size_t n_jobs, uint64_t limit, struct observer *observer, crew_fn function, void *userdata);

/*
 * Waits up to 100 ms for the job before this one to succeed, else gives -EAGAIN, or -ECANCELED if a job has
 * failed. From its first call on, the job makes room for another.
 */
int crew_await_previous(struct crew_job *job);
