/* SPDX-License-Identifier: Apache-2.0 */
/*
 * A stream: an ordinary pull on a thread of its own, whose layers' tars come from arriving layers that are
 * mounted meanwhile; see content/arriving.h. So it is the import's claim that lets one of many processes
 * fetch a layer in the background, and another take over. Each process fetches what its own readers wait for.
 *
 *      stream-start.c  finds or makes the arriving layers
 *      stream-fetch.c  fetches their files
 *      stream-tags.c   spares the tags that others have set meanwhile
 *      streaming.c     has the public calls, and the pull
 */
#pragma once

#include "content/arrival.h"
#include "content/arriving-files.h"
#include "content/arriving.h"
#include "registry/pull.h"
#include "registry/ranges.h"

/* One for each of the image's layers. One that was whole from the start has neither files nor a blob. */
struct streamed_layer {
        lamina_stream *stream;
        struct ranged_blob *blob;
        struct arriving_files *files;
};

struct lamina_stream {
        struct puller puller;
        struct lamina_pull_options options;
        struct observer observer;
        struct endpoint_setup setup;
        struct manifest *image;
        char digest[LAMINA_DIGEST_SIZE];
        uint64_t opened_usec; /* by the clock of records, before the registry was asked */

        /* Of the arriving layers; or the real one, if the image was pulled first. */
        lamina_layer *top;
        char top_name[ARRIVING_NAME_SIZE];
        struct streamed_layer *layers;
        struct arrival arrival;

        /* For giving way to readers. */
        uint64_t start_usec;
        _Atomic uint64_t paused_usec;
        _Atomic uint64_t lent_usec; /* in which the link was not idle, since it carried a missed file */
        atomic_uint n_fetchers;

        _Atomic uint64_t silent_until_usec; /* misses fail at once, since one has just timed out */

        pthread_t thread;
        bool has_thread;
        atomic_bool has_begun; /* to complete `top` */
        atomic_bool ending;    /* closed, or cancelled by the caller */

        pthread_mutex_t mutex; /* guards changes to all below */
        pthread_cond_t changed;
        atomic_int result; /* of the latest attempt; -EINPROGRESS during one */
        struct saved_error error;
};

/*
 * Returns 1 with `top` and `layers`, or 0 if the store has all layers already. After any failure, the image
 * may still be pulled.
 */
int stream_start(lamina_stream *stream);

/* After a pull, lets go of what an earlier stream of the image has left. */
void stream_retire(lamina_store *store, const struct manifest *image);

/* Takes from the image each tag that has been given to a newer one since the stream was opened. */
void stream_drop_overtaken_tags(lamina_stream *stream);

/* Returns when the first misses are over, or have had their share of the time. */
void stream_let_readers_start(lamina_stream *stream);

/* As an arrival's `fetch`. */
int stream_fetch_missed(struct arrival *arrival, slot_id id, uint64_t number);

/* The layer's tar. All files that it lacks are fetched meanwhile. */
int stream_open_tar(struct streamed_layer *layer, struct blob_reader **ret);
