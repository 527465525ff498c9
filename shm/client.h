/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Who is attached. Each client holds an open-file-description lock, its lease, on one byte of a file that
 * only writers can open. The kernel drops it at any death, and unlike a pid it is never mistaken for
 * another's.
 *
 *      FREE --attach--> ALIVE --lease is gone--> DEAD --all slots swept--> FREE
 */
#pragma once

#include "shm/segment.h"

/* Client N leases byte LEASE_OFFSET + N. Lower bytes are the caller's. */
#define LEASE_OFFSET 16

/* Owns work that a living client has given up. Always dead. */
#define CLIENT_NOBODY 0xffff

enum counter {
        COUNTER_CREATES,
        COUNTER_REMOVES,
        COUNTER_MOUNTS,
        COUNTER_UNMOUNTS,
        COUNTER_IMPORTS,
        COUNTER_FLUSHES,
        COUNTER_FLUSH_USEC,
        COUNTER_WAITS,
        COUNTER_WAIT_USEC,
        COUNTER_RECOVERIES,
        COUNTER_PULLS,
        COUNTER_DOWNLOADED_BYTES,
        COUNTER_SPARED_BYTES,
        COUNTER_CACHE_HITS,
        COUNTER_CACHE_MISSES,
        COUNTER_EVICTIONS, /* the last that a client's entry has room for */
};

struct client_view {
        uint32_t pid;
        uint32_t uid;
        uint64_t attached_usec;
        char command[16];
};

/* A client's id below its incarnation, which tells it from later clients with that id. */
typedef uint64_t client_token;

static inline client_id client_of_token(client_token token)
{
        return token & 0xffff;
}

int client_attach(struct segment *segment, int lease_fd);

/* With `clean`, the client owns and holds nothing. Otherwise it leaves as the dead do. */
void client_detach(struct segment *segment, bool clean);

client_id client_self(const struct segment *segment);
client_token client_current_token(const struct segment *segment, client_id id);

/* All clients have an id below this. */
client_id client_limit(const struct segment *segment);

/* Whether it is known to be gone. Makes no system call. */
bool client_is_dead(const struct segment *segment, client_id id);

/* The same, but asks the kernel first, and records a death. */
bool client_probe(struct segment *segment, client_id id);

/* Whether it is dead and has yet to be swept up after. */
bool client_needs_sweep(const struct segment *segment, client_id id);

/* Frees a dead client's entry. No slot may name it any more. */
void client_bury(struct segment *segment, client_token token);

/* False unless it is alive as far as is known. */
bool client_describe(const struct segment *segment, client_id id, struct client_view *ret);

/* Each client counts in cache lines of its own. */
void client_count(struct segment *segment, enum counter counter, uint64_t amount);
uint64_t client_total(const struct segment *segment, enum counter counter);
