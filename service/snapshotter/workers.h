/* SPDX-License-Identifier: Apache-2.0 */
/* A pool that starts a thread whenever none is idle, so that a slow job delays no other. */
#pragma once

#include <sys/queue.h>

struct workers;

struct job {
        void (*run)(struct job *job);
        STAILQ_ENTRY(job) link;
};

int workers_new(struct workers **ret);

/* Waits for the jobs that were submitted. Accepts NULL. */
void workers_free(struct workers *workers);

/* Fails only if there is no thread at all and none can be started. */
int workers_submit(struct workers *workers, struct job *job);
