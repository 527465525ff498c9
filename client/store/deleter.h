/* SPDX-License-Identifier: Apache-2.0 */
/* A client's deferred deletions. A thread works through them, and exists only while there are some. */
#pragma once

#include <lamina.h>
#include <pthread.h>
#include <stdbool.h>

#include "shm/segment.h"

/* In place of an entry: the directories that a rebuild found without a record. */
#define DELETER_ORPHANS 0

/* Guarded by the store's mutex. */
struct deleter {
        struct deleter_job *first;
        struct deleter_job **last;
        pthread_cond_t idle;
        pthread_cond_t awaited;
        unsigned n_draining;
        pthread_t thread;
        bool running;
        bool joinable;
        int failure; /* the first since the last drain */
        char *message;
};

void deleter_init(struct deleter *deleter);

/* Hands over a DYING entry. False if there is no memory or thread for it. */
bool deleter_add(lamina_store *store, slot_id id);

int deleter_drain(lamina_store *store);
