/* SPDX-License-Identifier: Apache-2.0 */
#include "shm/domain.h"

#include <errno.h>
#include <unistd.h>

#include "shm/client.h"
#include "shm/crash.h"
#include "shm/layout.h"
#include "shm/wait.h"

uint64_t domain_current(const struct segment *segment)
{
        return atomic_load(&segment->at->header.pid_namespace);
}

static bool others_are_alive(struct segment *segment, bool only_locking)
{
        for (client_id id = 1; id < client_limit(segment); id++)
                if (id != segment->client &&
                    (!only_locking || atomic_load(&segment->at->clients[id].locking)) &&
                    !client_probe(segment, id))
                        return true;
        return false;
}

static int drain(struct segment *segment)
{
        uint64_t deadline = clock_usec(CLOCK_MONOTONIC) + segment->timeout_usec;
        uint32_t round = atomic_load(&segment->at->header.draining);

        if (round == 0)
                return 0;

        while (others_are_alive(segment, true)) {
                if (clock_usec(CLOCK_MONOTONIC) > deadline)
                        return -EBUSY;
                usleep(1000);
        }

        atomic_compare_exchange_strong(&segment->at->header.draining, &round, 0);
        return 0;
}

int domain_join(struct segment *segment, uint64_t pid_namespace)
{
        struct header *header = &segment->at->header;
        uint64_t current = domain_current(segment);

        segment->guest_of = pid_namespace == PID_NAMESPACE_HOST ? 0 : pid_namespace;

        while (current != pid_namespace) {
                if (segment->guest_of && (current == PID_NAMESPACE_HOST || others_are_alive(segment, false)))
                        return -EXDEV;

                /* Said first, so that whoever sees the new domain also waits for the old one's guests. */
                atomic_fetch_add(&header->draining, 1);
                CRASH_POINT("domain-draining");
                if (atomic_compare_exchange_strong(&header->pid_namespace, &current, pid_namespace))
                        break;
        }

        return drain(segment);
}

bool domain_lost(const struct segment *segment)
{
        return segment->guest_of && domain_current(segment) != segment->guest_of;
}

int domain_enter(struct segment *segment)
{
        if (!segment->guest_of)
                return 0;

        /* Pairs with domain_join(): either we see the new domain, or it sees our count. */
        atomic_fetch_add(&segment->at->clients[segment->client].locking, 1);
        if (!domain_lost(segment))
                return 0;

        domain_leave(segment);
        return -EXDEV;
}

void domain_leave(struct segment *segment)
{
        if (segment->guest_of)
                atomic_fetch_sub(&segment->at->clients[segment->client].locking, 1);
}
