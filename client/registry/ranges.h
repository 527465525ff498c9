/* SPDX-License-Identifier: Apache-2.0 */
/* Reading parts of a blob with few requests, from the first endpoint that has it. */
#pragma once

#include "registry/byte-ranges.h"
#include "registry/endpoint.h"

/*
 * A layer's blob, with what has been learnt of its server: where it redirects to, and how many ranges it
 * takes at once. Threads may share one, if they share their descriptors, since the endpoints keep sockets.
 */
struct ranged_blob;

/* Contacts nobody. The blob's size must be known. */
int ranged_blob_new(struct endpoint *endpoints, const struct blob *blob, struct ranged_blob **ret);
void ranged_blob_freep(struct ranged_blob **blob);

/* The bytes of it that its readers have received, those between joined ranges included. */
uint64_t ranged_blob_received(const struct ranged_blob *blob);

/*
 * The reader gives the bytes of the ranges, which ascend and do not overlap, one after another, and verifies
 * nothing. It asks at its first read, and retries as a download does. Freeing it ends its request, and the
 * endpoints' observer cancels a wait. A read gives -EOPNOTSUPP if the endpoint serves no ranges.
 */
int ranged_blob_open(struct ranged_blob *blob, const struct byte_range *ranges, size_t n_ranges,
                     struct blob_reader **ret);
