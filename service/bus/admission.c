/* SPDX-License-Identifier: Apache-2.0 */
#include "bus/admission.h"

#include <string.h>

#include "bus/message.h"
#include "bus/peer.h"
#include "bus/socket.h"
#include "timer.h"

/* sd-bus does not tell a message's size, so replies that nobody has counted are taken to have these. */
#define REPLY_SIZE 512
#define DESCRIPTION_SIZE (16 << 10)

/* A bus holds at most 64 of a sender's descriptors, so a guest's few must fill its budget. */
#define DESCRIPTOR_SIZE (1 << 20)

/* A connection with less than this unread gets its small replies, whatever its user's others do. */
#define UNREAD_FREE (64 << 10)

/* The bus is asked after this much, so that a caller who does read seldom has to wait for the answer. */
#define MEASURE_AFTER (1 << 20)

/* A request up to this size is limited only by the number of calls, so that a caller can always let go. */
#define REQUEST_FREE 1024

/* One past LAMINA_BUS_MESSAGE_MAX is not measured to its end, and counts as the most that D-Bus allows. */
#define REQUEST_HUGE (128 << 20)

#define HELD_MAX 1024
#define HELD_TRUSTED_MAX 65536
#define REVIEW_USEC (100 * USEC_PER_MSEC)

struct held_call {
        sd_bus_message *message;
        struct request_size size;
        bool is_large;
};

/* Refuses a request once the earlier ones have used the budget up, so none is too large by itself. */
static int charge_request(struct peer *peer, sd_bus_message *message, struct request_size *ret,
                          sd_bus_error *error)
{
        struct budget *budget = &peer->admission.budget;
        const bool is_full = budget_is_spent(budget, COST_REQUEST_BYTES);
        struct request_size size;
        int r;

        r = request_measure(message, is_full ? REQUEST_FREE : LAMINA_BUS_MESSAGE_MAX, &size);
        if (r < 0)
                return r == -EBADMSG ? error_set(error, -EINVAL, "an argument is not valid text") : r;
        if (is_full && size.bytes > REQUEST_FREE)
                return error_set(
                        error, -ENOBUFS,
                        "the calls that are not answered yet take too many bytes (wait for the replies)");
        if (size.n_fds > 0 && budget_is_spent(budget, COST_REQUEST_FDS))
                return error_set(
                        error, -ENOBUFS,
                        "the calls that are not answered yet have too many descriptors (wait for the replies)");

        if (size.bytes > LAMINA_BUS_MESSAGE_MAX)
                size.bytes = REQUEST_HUGE;
        budget_add(budget, COST_REQUEST_BYTES, (int64_t) size.bytes);
        budget_add(budget, COST_REQUEST_FDS, (int64_t) size.n_fds);
        *ret = size;
        return 0;
}

static void refund_request(struct peer *peer, struct request_size size)
{
        budget_add(&peer->admission.budget, COST_REQUEST_BYTES, -(int64_t) size.bytes);
        budget_add(&peer->admission.budget, COST_REQUEST_FDS, -(int64_t) size.n_fds);
}

static void set_unread(struct peer *peer, uint64_t size)
{
        struct budget *budget = &peer->admission.budget;

        budget_add(budget, COST_UNREAD, (int64_t) (size - budget->used[COST_UNREAD]));
}

static uint64_t read_undelivered(sd_bus_message *statistics)
{
        uint64_t size = 0;
        int r = sd_bus_message_enter_container(statistics, 'a', "{sv}");

        while (r > 0 && sd_bus_message_enter_container(statistics, 'e', "sv") > 0) {
                const char *name = "";
                uint32_t value = 0;

                r = sd_bus_message_read(statistics, "s", &name);
                if (r > 0 && sd_bus_message_read(statistics, "v", "u", &value) <= 0)
                        r = sd_bus_message_skip(statistics, "v");
                if (r > 0)
                        r = sd_bus_message_exit_container(statistics);

                if (strcmp(name, "OutgoingBytes") == 0)
                        size += value;
                else if (strcmp(name, "OutgoingFDs") == 0)
                        size += (uint64_t) value * DESCRIPTOR_SIZE;
        }
        return size;
}

/* A bus that keeps no such figures counts as having delivered all. dbus-broker has quotas of its own. */
static int on_measured(sd_bus_message *answer, void *userdata, _unused_ sd_bus_error *error)
{
        struct peer *peer = userdata;

        peer->admission.measuring = sd_bus_slot_unref(peer->admission.measuring);
        set_unread(peer, peer->admission.charged + read_undelivered(answer));
        admission_review(peer->server);
        return 0;
}

/* The question goes the way of the replies, so its answer covers all that were sent before. */
static void measure(struct peer *peer, _unused_ void *userdata)
{
        struct admission *admission = &peer->admission;

        if (admission->budget.used[COST_UNREAD] == 0 || admission->measuring)
                return;

        admission->charged = 0;
        if (peer->connection
                    ? !connection_has_unsent(peer->connection)
                    : sd_bus_call_method_async(peer->server->bus, &admission->measuring, BUS_DRIVER_NAME,
                                               BUS_DRIVER_PATH, "org.freedesktop.DBus.Debug.Stats",
                                               "GetConnectionStats", on_measured, peer, "s", peer->name) < 0)
                set_unread(peer, 0);
}

void admission_charge(struct peer *peer, size_t size)
{
        if (peer->gone)
                return;

        budget_add(&peer->admission.budget, COST_UNREAD, (int64_t) size);
        peer->admission.charged += size;
}

static bool must_wait(const struct peer *peer, bool is_large)
{
        const struct budget *budget = &peer->admission.budget;

        if (!peer->identified)
                return true;
        if (is_large && budget_is_spent(budget, COST_LARGE_CALLS))
                return true;
        return (is_large || budget->used[COST_UNREAD] >= UNREAD_FREE) && budget_is_spent(budget, COST_UNREAD);
}

static void append_waiting(struct peer **list, struct peer *peer)
{
        while (*list)
                list = &(*list)->admission.next_waiting;
        *list = peer;
}

static int hold(struct peer *peer, sd_bus_message *message, bool is_large, sd_bus_error *error)
{
        struct admission *admission = &peer->admission;
        struct server *server = peer->server;
        struct request_size size;
        struct held_call *held;
        int r;

        if (server->stopping)
                return error_set(error, -ESHUTDOWN, "the service is stopping");
        if (admission->n_held >= (peer->trusted || !peer->identified ? HELD_TRUSTED_MAX : HELD_MAX))
                return error_set(error, -ENOBUFS,
                                 "%zu calls of this connection are waiting (read the replies first)",
                                 admission->n_held);

        held = reallocarray(admission->held, admission->n_held + 1, sizeof(*held));
        if (!held)
                return -ENOMEM;
        admission->held = held;

        r = charge_request(peer, message, &size, error);
        if (r < 0)
                return r;
        held[admission->n_held++] = (struct held_call){ sd_bus_message_ref(message), size, is_large };

        if (admission->n_held == 1) {
                if (!server->waiting)
                        timer_start(server->review_timer, REVIEW_USEC);
                append_waiting(&server->waiting, peer);
                measure(peer, NULL);
        }
        return 0;
}

static size_t likely_reply_size(sd_bus_message *message)
{
        const char *member = sd_bus_message_get_member(message);

        if (strcmp(member, "OpenSegment") == 0)
                return DESCRIPTOR_SIZE;
        return strcmp(member, "Introspect") == 0 || strcmp(member, "GetAll") == 0 ? DESCRIPTION_SIZE
                                                                                  : REPLY_SIZE;
}

int admission_check(struct peer *peer, sd_bus_message *message, sd_bus_error *error)
{
        if (peer->connection || peer->admission.charged >= MEASURE_AFTER)
                measure(peer, NULL);
        if (must_wait(peer, false))
                return hold(peer, message, false, error) ?: 1;

        admission_charge(peer, likely_reply_size(message));
        peer->server->caller = peer;
        return 0;
}

int admission_begin(struct peer *peer, sd_bus_message *message, bool is_large, struct request_size *ret_size,
                    sd_bus_error *error)
{
        struct budget *budget = &peer->admission.budget;
        int r;

        if (budget_is_spent(budget, COST_CALLS))
                return error_set(error, -ENOBUFS,
                                 "user %u has too many calls in progress (wait for the replies)", peer->uid);

        if (is_large && must_wait(peer, true))
                return hold(peer, message, true, error);

        r = charge_request(peer, message, ret_size, error);
        if (r < 0)
                return r;

        budget_add(budget, COST_CALLS, 1);
        budget_add(budget, COST_LARGE_CALLS, is_large);
        return 1;
}

void admission_end(struct peer *peer, bool is_large, struct request_size size)
{
        refund_request(peer, size);
        budget_add(&peer->admission.budget, COST_CALLS, -1);
        if (!is_large)
                return;

        budget_add(&peer->admission.budget, COST_LARGE_CALLS, -1);
        if (peer->admission.n_held > 0 || peer->admission.charged >= MEASURE_AFTER)
                measure(peer, NULL);
        admission_review(peer->server);
}

/* Returns whether a large call was among them. One is enough, since its end brings the next review. */
static bool release(struct peer *peer)
{
        struct admission *admission = &peer->admission;
        const bool stopping = peer->server->stopping;
        const bool may[] = { stopping || !must_wait(peer, false), stopping || !must_wait(peer, true) };
        bool had_large = false;
        size_t n_kept = 0;

        for (size_t i = 0; i < admission->n_held; i++) {
                const struct held_call call = admission->held[i];
                int r;

                if (!may[call.is_large] || (call.is_large && had_large && !stopping)) {
                        admission->held[n_kept++] = call;
                        continue;
                }

                had_large |= call.is_large;
                refund_request(peer, call.size);
                r = sd_bus_enqueue_for_read(sd_bus_message_get_bus(call.message), call.message);
                if (r < 0)
                        (void) sd_bus_reply_method_errno(call.message, r, NULL);
                sd_bus_message_unref(call.message);
        }

        if (n_kept < admission->n_held && peer->connection)
                connection_wake(peer->connection);
        admission->n_held = n_kept;
        return had_large;
}

/* Whoever is first to get a large call through goes to the end of the line. */
void admission_review(struct server *server)
{
        struct peer *served = NULL;

        for (struct peer **link = &server->waiting, *peer; (peer = *link);) {
                bool had_turn = release(peer) && !served;

                if (peer->admission.n_held > 0 && !had_turn) {
                        link = &peer->admission.next_waiting;
                        continue;
                }

                *link = TAKE_PTR(peer->admission.next_waiting);
                if (peer->admission.n_held > 0)
                        served = peer;
        }
        if (served)
                append_waiting(&server->waiting, served);
}

void admission_drop(struct peer *peer, const sd_bus_error *error)
{
        struct peer **link = &peer->server->waiting;

        for (size_t i = 0; i < peer->admission.n_held; i++) {
                if (error)
                        (void) sd_bus_reply_method_error(peer->admission.held[i].message, error);
                refund_request(peer, peer->admission.held[i].size);
                sd_bus_message_unref(peer->admission.held[i].message);
        }
        free(TAKE_PTR(peer->admission.held));
        peer->admission.n_held = 0;

        while (*link && *link != peer)
                link = &(*link)->admission.next_waiting;
        if (*link)
                *link = TAKE_PTR(peer->admission.next_waiting);

        peer->admission.measuring = sd_bus_slot_unref(peer->admission.measuring);
        set_unread(peer, 0);
}

/* A caller may be waiting for what its user's other connections have long read, so all are measured. */
static int on_review(sd_event_source *timer, _unused_ uint64_t usec, void *userdata)
{
        struct server *server = userdata;

        peers_each(server, measure, NULL);
        admission_review(server);
        if (server->waiting)
                timer_start(timer, REVIEW_USEC);
        return 0;
}

int admission_start(struct server *server)
{
        return timer_new(server->event, on_review, server, &server->review_timer);
}
