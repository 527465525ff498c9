/* SPDX-License-Identifier: Apache-2.0 */
/* The requests of a push that concern blobs. */
#pragma once

#include "registry/endpoint.h"

/* These two return 1 if the repository has the blob now, else 0. */
int upload_probe(struct endpoint *endpoint, const struct blob *blob);
int upload_link(struct endpoint *endpoint, const struct blob *blob, const char *from_repository);

/* Sends a blob from `data`, or with NULL from the start of `fd`. */
int upload_blob(struct endpoint *endpoint, const struct blob *blob, const void *data, int fd,
                const char *subject);

/* Judges the answer to the request that was to store `blob`. */
int upload_check_stored(struct endpoint *endpoint, const struct http_response *response,
                        const struct blob *blob);
