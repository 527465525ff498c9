/* SPDX-License-Identifier: Apache-2.0 */
/* The caller's callbacks, shared by the threads of one transfer, and the flag that stops them all. */
#pragma once

#include <lamina.h>
#include <stdatomic.h>
#include <stdbool.h>

#include "common/cleanup.h"

struct observer {
        lamina_progress_fn progress;
        lamina_warning_fn warning;
        void *userdata;
        pthread_mutex_t mutex; /* callers are promised one callback at a time */
        atomic_bool stopped;

        /* Bytes of layers' blobs that a pull has received, and that it knows it need not ask for. */
        _Atomic uint64_t downloaded, spared;
        _Atomic uint64_t layers_found, layers_fetched; /* that needed no download, and some */
};

#define OBSERVER_INIT(options)                                                                               \
        {                                                                                                    \
                .progress = (options).progress, .warning = (options).warning,                                \
                .userdata = (options).userdata, .mutex = PTHREAD_MUTEX_INITIALIZER,                          \
        }

/* Gives -ECANCELED once the caller has cancelled, or another thread has failed. */
int observer_progress(struct observer *observer, const char *step, const char *subject, uint64_t done,
                      uint64_t total);
void observer_warn(struct observer *observer, const char *format, ...) _printf_(2, 3);
void observer_stop(struct observer *observer);
bool observer_is_stopped(const struct observer *observer);

/*
 * For a thread that shares a transfer's connections, and not its fate. Until the next call, with NULL, it is
 * stopped by `*flag` and not by any observer.
 */
void observer_heed_only(const atomic_bool *flag);

/* The same as public callbacks, whose `userdata` is the observer. */
int observer_relay_progress(void *userdata, const struct lamina_progress *progress);
void observer_relay_warning(void *userdata, const char *message);
