/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Every method call passes here first. A call is held back while its caller is not yet known, or has not
 * read its earlier replies, and is then put back into sd-bus's queue. So a client that does not read costs a
 * bounded amount of memory, here and in the bus, and delays only itself. For the loop's thread.
 */
#pragma once

#include "bus/budget.h"
#include "bus/request-size.h"
#include "bus/server.h"

struct peer;

/* A peer's part. Starts zeroed. */
struct admission {
        struct budget budget;
        struct held_call *held; /* in order of arrival */
        size_t n_held;
        struct peer *next_waiting;

        sd_bus_slot *measuring; /* the question to the bus of how much it has left to deliver */
        uint64_t charged;       /* since that was last asked */
};

int admission_start(struct server *server);

/* For a filter: returns 1 if it has taken the call, else 0, with `server->caller` set for the handler. */
int admission_check(struct peer *peer, sd_bus_message *message, sd_bus_error *error);

/* For a call that runs on a worker. Returns 1 if it may, and then needs admission_end(); 0 if it is held. */
int admission_begin(struct peer *peer, sd_bus_message *message, bool is_large, struct request_size *ret_size,
                    sd_bus_error *error);
void admission_end(struct peer *peer, bool is_large, struct request_size size);

/* Counts a reply as unread, once it has been sent or is certain to be before the loop runs again. */
void admission_charge(struct peer *peer, size_t size);

/* Lets the calls go on that no longer need to wait. */
void admission_review(struct server *server);

/* For a peer that has left: answers its held calls with `error`, which may be NULL. */
void admission_drop(struct peer *peer, const sd_bus_error *error);
