/* SPDX-License-Identifier: Apache-2.0 */
/*
 * What callers may make the service hold for them. A connection's budget lies within its user's, and that
 * within the one of all guests, the users who are not trusted. A trusted connection has only its own.
 * For the loop's thread.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

enum cost {
        COST_UNREAD,      /* bytes of replies that the caller may not have read yet */
        COST_LARGE_CALLS, /* calls in progress whose reply may take megabytes */
        COST_CALLS,       /* all calls in progress */
        COST_CONNECTIONS,
        COST_REQUEST_BYTES, /* of calls that wait or are in progress */
        COST_REQUEST_FDS,
        N_COSTS,
};

struct budget {
        uint64_t used[N_COSTS];
        const uint64_t *limits;
        struct budget *parent;
};

struct guests {
        struct budget all;
        struct user_budget *users;
};

/* For a new connection. `guests` starts zeroed, and is NULL for a trusted user. A zeroed budget has a
 * trusted one's limits until then, and keeps what it has used. */
int budget_open(struct budget *budget, struct guests *guests, uid_t uid);

/* Gives back all that it has used. Accepts a zeroed one. */
void budget_close(struct budget *budget, struct guests *guests);

void budget_add(struct budget *budget, enum cost cost, int64_t amount);

/* Whether it, or one that it lies within, has reached its limit. */
bool budget_is_spent(const struct budget *budget, enum cost cost);
