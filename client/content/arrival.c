/* SPDX-License-Identifier: Apache-2.0 */
#include "content/arrival.h"

#include "content/arriving.h"

#define PAUSE_USEC 1000

struct shared_gate {
        lamina_store *store;
        slot_id top;
        struct gate *gate;
        unsigned n_users;
};

/* Under the store's mutex. */
static struct arrival *find(const lamina_store *store, slot_id top, bool retired_too)
{
        struct arrival *arrival = LIST_FIRST(&store->arrivals);

        while (arrival && !(arrival->gate && arrival->gate->top == top && (retired_too || !arrival->retired)))
                arrival = LIST_NEXT(arrival, siblings);
        return arrival;
}

static int on_miss(void *userdata, uint64_t layer, uint64_t number)
{
        const struct shared_gate *gate = userdata;
        lamina_store *store = gate->store;
        struct arrival *arrival;
        int r = -ECANCELED;
        LOCKED(&store->mutex);

        while (r == -ECANCELED && (arrival = find(store, gate->top, false))) {
                arrival->n_fetches++;
                pthread_mutex_unlock(&store->mutex);
                r = arrival->fetch(arrival, layer, number);
                pthread_mutex_lock(&store->mutex);

                arrival->retired |= r == -ECANCELED;
                arrival->n_fetches--;
        }
        return r;
}

static void shared_gate_freep(struct shared_gate **gate)
{
        if (*gate)
                gate_freep(&(*gate)->gate);
        free(TAKE_PTR(*gate));
}

void arrival_add(lamina_store *store, struct arrival *arrival)
{
        LOCKED(&store->mutex);

        LIST_INSERT_HEAD(&store->arrivals, arrival, siblings);
}

/* Takes the gate that another has, or else `*made`, which may be NULL. */
static bool join(lamina_store *store, struct arrival *arrival, slot_id top, struct shared_gate **made)
{
        LOCKED(&store->mutex);
        const struct arrival *other = find(store, top, true);

        arrival->gate = other ? other->gate : TAKE_PTR(*made);
        if (arrival->gate)
                arrival->gate->n_users++;
        return arrival->gate;
}

int arrival_open(lamina_store *store, struct arrival *arrival, slot_id top)
{
        _cleanup_(shared_gate_freep) struct shared_gate *made = NULL;
        int r;

        if (join(store, arrival, top, &made))
                return 0;

        made = malloc(sizeof(*made));
        if (!made)
                return error_oom();

        *made = (struct shared_gate){ .store = store, .top = top };
        r = gate_start(on_miss, made, &made->gate);
        if (r >= 0)
                (void) join(store, arrival, top, &made);
        return r;
}

/* A forked child has none of the threads. */
void arrival_remove(lamina_store *store, struct arrival *arrival)
{
        _cleanup_(shared_gate_freep) struct shared_gate *last = NULL;
        LOCKED(&store->mutex);

        arrival->retired = true;
        while (arrival->n_fetches > 0 && !store->forked) {
                pthread_mutex_unlock(&store->mutex);
                usleep(PAUSE_USEC);
                pthread_mutex_lock(&store->mutex);
        }

        LIST_REMOVE(arrival, siblings);
        if (arrival->gate && --arrival->gate->n_users == 0 && !store->forked)
                last = arrival->gate;
}

void arrivals_close(lamina_store *store)
{
        while (!LIST_EMPTY(&store->arrivals))
                LIST_FIRST(&store->arrivals)->close(LIST_FIRST(&store->arrivals));
}

/* This goes by the stack, since the layer may have become an alias after that was made. */
int arrival_find_trees(lamina_store *store, const struct stack *stack, struct arrival_trees *ret)
{
        const struct arrival *arrival;
        struct entry top;
        size_t i = 0;

        ret->paths[0] = ret->paths[3] = NULL;
        while (i < stack->n && stack->shared[i] == 0)
                i++;
        if (i == stack->n || entry_peek(store, stack->shared[i], &top) < 0 || !layer_is_arriving(&top))
                return 0;

        LOCKED(&store->mutex);

        arrival = find(store, top.view.id, false);
        if (!arrival)
                return arriving_refuse_incomplete(store, top.view.id);

        ret->paths[0] = gate_path(arrival->gate->gate, "fetch", ret->fetch);
        ret->paths[1] = directory_path(store, top.view.id, ARRIVING_LATE, ret->late);
        ret->paths[2] = gate_path(arrival->gate->gate, "fail", ret->fail);
        return 0;
}
