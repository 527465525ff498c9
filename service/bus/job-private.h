/* SPDX-License-Identifier: Apache-2.0 */
/* What job.c, a job's life, shares with job-object.c, its face on the bus. */
#pragma once

#include "bus/job.h"

#define JOBS_PATH LAMINA_BUS_PATH "/job"
#define JOB_INTERFACE "org.lamina.Job1"

#define WARNINGS_MAX 256 /* that nobody has fetched yet; more are only counted */

struct job_progress {
        char step[32];
        char subject[LAMINA_NAME_MAX + 8];
        uint64_t done;
        uint64_t total;
        uint64_t downloaded_bytes, spared_bytes;
};

struct job {
        struct server *server;
        struct job *next;
        uint64_t id;
        uint32_t uid;
        char operation[32];

        /* For the loop's thread. */
        struct call *call; /* NULL once it has finished */
        struct work notice;
        bool begun;
        bool abandoned;
        struct job_progress shown;
        sd_event_source *timer; /* shows progress while it runs, and frees it later */
        sd_bus_message *waiter;
        sd_event_source *waiter_timer;
        sd_bus_error error;

        sd_bus_message *results; /* the method's, until it returns */

        atomic_bool cancelled;
        pthread_mutex_t mutex; /* for all below */
        struct job_progress progress;
        char *warnings[WARNINGS_MAX];
        size_t n_warnings;
        size_t n_lost_warnings;
};

struct job_progress job_current_progress(struct job *job);
void job_answer_waiter(struct job *job);
