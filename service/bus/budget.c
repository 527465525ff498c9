/* SPDX-License-Identifier: Apache-2.0 */
#include "bus/budget.h"

#include "common/cleanup.h"

#define MIB (UINT64_C(1) << 20)

/*
 * dbus-daemon stops reading from a sender of whose messages it holds 127 MiB. Guests stay well below that,
 * even if each large call that was let in just under the limit then gives the largest reply.
 */
/* clang-format off */
/*                                                  unread    large  calls   connections  requests  fds */
static const uint64_t trusted_limits[N_COSTS] = {   8 * MIB,  2,     65536,  UINT64_MAX,  32 * MIB, 4096 };
static const uint64_t guest_limits[N_COSTS] = {     8 * MIB,  1,     2048,   UINT64_MAX,  8 * MIB,  512 };
static const uint64_t user_limits[N_COSTS] = {      24 * MIB, 1,     4096,   4096,        16 * MIB, 1024 };
static const uint64_t all_guest_limits[N_COSTS] = { 48 * MIB, 2,     16384,  16384,       32 * MIB, 4096 };
/* clang-format on */

struct user_budget {
        struct budget budget;
        uid_t uid;
        struct user_budget *next;
};

static struct user_budget **find_user(struct guests *guests, uid_t uid)
{
        struct user_budget **link = &guests->users;

        while (*link && (*link)->uid != uid)
                link = &(*link)->next;
        return link;
}

int budget_open(struct budget *budget, struct guests *guests, uid_t uid)
{
        struct user_budget **user = guests ? find_user(guests, uid) : NULL;

        if (user && !*user) {
                *user = malloc(sizeof(**user));
                if (!*user)
                        return -ENOMEM;

                guests->all.limits = all_guest_limits;
                **user = (struct user_budget){ .budget = { .limits = user_limits, .parent = &guests->all },
                                               .uid = uid };
        }

        budget->limits = user ? guest_limits : trusted_limits;
        budget->parent = user ? &(*user)->budget : NULL;
        for (enum cost cost = 0; cost < N_COSTS; cost++)
                budget_add(budget->parent, cost, (int64_t) budget->used[cost]);
        budget_add(budget, COST_CONNECTIONS, 1);
        return 0;
}

void budget_close(struct budget *budget, struct guests *guests)
{
        for (enum cost cost = 0; cost < N_COSTS; cost++)
                budget_add(budget, cost, -(int64_t) budget->used[cost]);

        if (budget->parent && budget->parent->used[COST_CONNECTIONS] == 0) {
                struct user_budget **user =
                        find_user(guests, CONTAINER_OF(budget->parent, struct user_budget, budget)->uid);

                free(TAKE_VALUE(*user, (*user)->next));
        }
        *budget = (struct budget){ 0 };
}

void budget_add(struct budget *budget, enum cost cost, int64_t amount)
{
        for (; budget; budget = budget->parent)
                budget->used[cost] += amount;
}

bool budget_is_spent(const struct budget *budget, enum cost cost)
{
        for (; budget; budget = budget->parent)
                if (budget->used[cost] >= (budget->limits ?: trusted_limits)[cost])
                        return true;
        return false;
}
