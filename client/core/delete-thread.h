/* SPDX-License-Identifier: Apache-2.0 */
/* A client's deferred deletions. A thread works through them, and exists only while there are some. */
#pragma once

#include <lamina.h>
#include <pthread.h>
#include <stdbool.h>

#include "shm/segment.h"

/* In place of an entry: the directories that a rebuild found without a record. */
#define DELETE_THREAD_ORPHANS 0

/* Guarded by the store's mutex. */
struct delete_thread {
        struct delete_thread_job *first;
        struct delete_thread_job **last;
        pthread_cond_t idle;
        pthread_cond_t awaited;
        unsigned n_draining;
        pthread_t thread;
        bool running;
        bool joinable;
        int failure; /* the first since the last drain */
        char *message;
};

void delete_thread_init(struct delete_thread *deleter);

/* Hands over a DYING entry. False if there is no memory or thread for it. */
bool delete_thread_add(lamina_store *store, slot_id id);

int delete_thread_drain(lamina_store *store);
