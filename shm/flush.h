/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Sharing one fdatasync() among all who wrote to a file before it began. A writer does:
 *
 *      ticket = flush_ticket(); write; r = flush_join(ticket);
 *
 * The kernel reports a lost write once, to whoever flushes, and then calls the page clean. So a writer whose
 * write and flush enclose a failure, or a flush whose result nobody knows, must write again.
 */
#pragma once

#include "shm/segment.h"

/* One client's descriptor of the file. */
struct flusher {
        int fd;
        bool blind;          /* a failure may have been reported to another just before we opened it... */
        uint32_t blind_turn; /* ...and this flush would have had to tell the writers */
};

/* Call it just after opening `fd`. */
void flusher_init(struct flusher *flusher, const struct segment *segment, int fd);

uint32_t flush_ticket(const struct segment *segment);

/* -EAGAIN: write again. -ETIMEDOUT: the flusher is stalled, so write again and flush alone. */
int flush_join(struct segment *segment, const struct flusher *flusher, uint32_t ticket);

/* Flushes a descriptor that the caller opened before it wrote, and that nobody else uses. */
int flush_alone(struct segment *segment, int fd);
