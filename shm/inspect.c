/* SPDX-License-Identifier: Apache-2.0 */
#include "shm/inspect.h"

#include "shm/lock.h"
#include "shm/slot-word.h"

/* The cursor goes through the objects by type and index, and then through the waits as one more type. */
#define CURSOR_WAITS (OBJECT_FLUSH + 1)

static void describe_object(const struct segment *segment, uint64_t object, struct lock_view *view)
{
        uint32_t index = (uint32_t) object;
        struct slot_view slot;

        *view = (struct lock_view){ .object = object, .type = object_type(object) };
        if ((view->type == OBJECT_SLOT || view->type == OBJECT_RESERVATION) &&
            slot_peek(segment, index, &slot) >= 0) {
                view->id = slot.id;
                view->operation = slot.operation;
        }
}

static bool describe_mutex(const struct segment *segment, const struct lock *lock, struct lock_view *view)
{
        uint32_t thread = lock_thread(lock);

        if (thread == 0)
                return false;

        if (client_describe(segment, relaxed_load(&lock->holder), &view->client))
                view->age_msec = clock_age_msec(relaxed_load(&lock->since_msec));
        else
                view->client.pid = thread;
        return true;
}

bool inspect_holder(const struct segment *segment, uint64_t object, struct lock_view *ret)
{
        uint32_t index = (uint32_t) object;
        uint64_t word;

        describe_object(segment, object, ret);

        switch (ret->type) {
        case OBJECT_SLOT:
                return describe_mutex(segment, &segment->at->slots[index].lock, ret);

        case OBJECT_STRIPE:
                return describe_mutex(segment, &segment->at->stripes[index].lock, ret);

        case OBJECT_RESERVATION:
                word = atomic_load(&segment->at->slots[index].word);
                if (!word_owner(word))
                        return false;
                ret->age_msec = clock_age_msec(relaxed_load(&segment->at->slots[index].since_msec));
                return client_describe(segment, word_owner(word), &ret->client);

        case OBJECT_FLUSH:
                word = atomic_load(&segment->at->header.flush_leader);
                ret->age_msec = clock_age_msec(word >> 32);
                return word != 0 &&
                       (uint32_t) client_current_token(segment, client_of_token(word)) == (uint32_t) word &&
                       client_describe(segment, client_of_token(word), &ret->client);
        }
        return false;
}

static bool describe_wait(const struct segment *segment, const struct wait *wait, struct lock_view *view)
{
        uint64_t object = atomic_load(&wait->object);

        if (object == 0)
                return false;

        describe_object(segment, object, view);
        view->waiting = true;
        view->age_msec = clock_age_msec(atomic_load(&wait->since_msec));
        return client_describe(segment, atomic_load(&wait->client), &view->client);
}

static uint32_t count_of(const struct segment *segment, uint64_t type)
{
        switch (type) {
        case OBJECT_SLOT:
        case OBJECT_RESERVATION:
                return segment_n_slots(segment);
        case OBJECT_STRIPE:
                return N_STRIPES;
        case OBJECT_FLUSH:
                return 1;
        case CURSOR_WAITS:
                return N_WAITS;
        default:
                return 0;
        }
}

bool inspect_next(const struct segment *segment, uint64_t *cursor, struct lock_view *ret)
{
        while (*cursor >> 32 <= CURSOR_WAITS) {
                uint64_t object = (*cursor)++, type = object >> 32;

                if ((uint32_t) object >= count_of(segment, type))
                        *cursor = (type + 1) << 32;
                else if (type == CURSOR_WAITS
                                 ? describe_wait(segment, &segment->at->waits[(uint32_t) object], ret)
                                 : inspect_holder(segment, object, ret))
                        return true;
        }
        return false;
}

uint32_t inspect_n_cells(const struct segment *segment)
{
        uint32_t capacity = atomic_load(&segment->at->header.cells.capacity), used = 0;

        for (uint32_t i = 1; i < capacity; i++)
                used += relaxed_load(&segment->at->cells[i].owner) != 0;
        return used;
}
