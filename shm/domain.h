/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The one PID namespace whose clients may take the segment's mutexes.
 *
 * A robust mutex names its holder by thread id, so the death of a waiter in another namespace can free it
 * under a holder with the same id. Clients in any namespace but the host's are guests. The host may take the
 * domain from them at any time, and their next attempt to lock then fails.
 */
#pragma once

#include "shm/segment.h"

/* The inode number of the initial PID namespace, which the kernel fixes. */
#define PID_NAMESPACE_HOST UINT64_C(0xeffffffc)

uint64_t domain_current(const struct segment *segment);

/* Makes `pid_namespace`, which is the calling client's, the domain. -EXDEV if it is not ours to take. */
int domain_join(struct segment *segment, uint64_t pid_namespace);

/* Whether this client is a guest that has lost the domain. */
bool domain_lost(const struct segment *segment);

/* These enclose each use of a mutex. */
int domain_enter(struct segment *segment);
void domain_leave(struct segment *segment);
