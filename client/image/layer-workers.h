/* SPDX-License-Identifier: Apache-2.0 */
/* Running one job for each layer of an image, several at once. */
#pragma once

#include "base/observer.h"

struct layer_workers;

struct worker_job {
        struct layer_workers *workers;
        size_t index;
        bool counted; /* against the limit on jobs at once */
};

typedef int (*layer_worker_fn)(void *userdata, struct worker_job *job);

/*
 * Starts the jobs in order, `limit` at once (0 is the default), and waits for them. The first failure stops
 * the observer, so that the others end too, and is the result, with its message.
 */
int layer_workers_run(size_t n_jobs, uint64_t limit, struct observer *observer, layer_worker_fn function,
                      void *userdata);

/*
 * Waits up to 100 ms for the job before this one to succeed, else gives -EAGAIN, or -ECANCELED if a job has
 * failed. From its first call on, the job makes room for another.
 */
int layer_workers_await_previous(struct worker_job *job);
