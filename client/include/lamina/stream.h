/* SPDX-License-Identifier: Apache-2.0 */
/* Using an image while it is being pulled. */
#pragma once

#include <lamina/common.h>
#include <lamina/registry.h>

LAMINA_BEGIN_DECLS

typedef struct lamina_stream lamina_stream; /* safe to share between threads */

/*
 * Begins a pull, and returns once the image's metadata is there. Threads of this process fetch the rest, and
 * first of all each file that is opened. An image that cannot be streamed is pulled before the call returns,
 * with a warning that says why. All that `options` points to is used until the stream is closed, and its
 * callbacks must not open a streamed file or call these functions. LAMINA_PULL_EPHEMERAL is not taken.
 */
LAMINA_API int lamina_stream_open(lamina_store *store, const char *image,
                                  const struct lamina_pull_options *options, lamina_stream **ret);

/*
 * The `parent` for lamina_create(). Until the image is whole, the new layer must be volatile, and can be
 * mounted only by a process that streams the image, in the mount namespace that it opened the stream in.
 */
LAMINA_API const char *lamina_stream_parent(lamina_stream *stream);

/* The digest that the image has, or will have. */
LAMINA_API const char *lamina_stream_digest(const lamina_stream *stream);

#define LAMINA_STREAM_FOREVER UINT64_MAX

/*
 * Returns 0 once the image is whole and tagged, -EINPROGRESS if it is not within the time, or why the pull
 * has failed. A failed pull is tried again now and then, and at once by a call with a timeout other than 0.
 * -EILSEQ says that the files that were shown are not the image's, and is final.
 */
LAMINA_API int lamina_stream_wait(lamina_stream *stream, uint64_t timeout_usec);

/*
 * Stops fetching, and does not wait for the rest. What has arrived stays for the next pull or stream. In a
 * mount that is left, files that are missing give an error. Closing the store does this too. Accepts NULL.
 */
LAMINA_API void lamina_stream_close(lamina_stream *stream);

LAMINA_END_DECLS
