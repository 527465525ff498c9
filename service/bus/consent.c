/* SPDX-License-Identifier: Apache-2.0 */
#include "bus/consent.h"

#include <string.h>

#include "timer.h"

#define POLKIT_NAME "org.freedesktop.PolicyKit1"
#define POLKIT_ALLOW_USER_INTERACTION 1U

/* Long enough for someone to type a password. */
#define INTERACTIVE_USEC (300 * USEC_PER_SEC)

/*
 * Questions that one user may have open. A bus limits the replies that we may wait for, by default to 128,
 * so more wait their turn here.
 */
#define ASKED_PER_USER_MAX 16
#define QUEUED_PER_USER_MAX 1024

static const char *const actions[] = {
        [ACCESS_MANAGE] = "org.lamina.registry1.manage", [ACCESS_MOUNT] = "org.lamina.registry1.mount",
        [ACCESS_READ] = "org.lamina.registry1.read",     [ACCESS_PULL] = "org.lamina.registry1.pull",
        [ACCESS_PUSH] = "org.lamina.registry1.push",
};

static void dequeue(struct call *call)
{
        struct call **link = &call->server->consent_queue;

        while (*link != call)
                link = &(*link)->next_for_consent;
        *link = call->next_for_consent;
        call->consent = sd_bus_slot_unref(call->consent);
}

static void deny(struct call *call, const char *name, const char *reason)
{
        dequeue(call);
        (void) sd_bus_error_setf(&call->error, name,
                                 "%s is refused: user %u is neither root nor the store's owner, and %s (%s)",
                                 sd_bus_message_get_member(call->message), call->peer->uid, reason,
                                 actions[call->method->access]);
        call_refuse(call);
}

static void ask_waiting(struct server *server, uid_t uid);

static int on_answer(sd_bus_message *answer, void *userdata, _unused_ sd_bus_error *error)
{
        struct call *call = userdata;
        struct server *server = call->server;
        int authorized = false, challenge = false;
        uid_t uid = call->peer->uid;

        if (sd_bus_message_is_method_error(answer, NULL) ||
            sd_bus_message_enter_container(answer, 'r', "bba{ss}") <= 0 ||
            sd_bus_message_read(answer, "bb", &authorized, &challenge) <= 0) {
                deny(call, SD_BUS_ERROR_ACCESS_DENIED, "polkit is not there to consent");
        } else if (authorized) {
                dequeue(call);
                call_proceed(call);
        } else if (challenge) {
                deny(call, SD_BUS_ERROR_INTERACTIVE_AUTHORIZATION_REQUIRED,
                     "polkit wants authentication first");
        } else {
                deny(call, SD_BUS_ERROR_ACCESS_DENIED, "polkit does not consent");
        }

        ask_waiting(server, uid);
        return 0;
}

/* On a bus it is the connection. A process comes with the user that the kernel saw connect, whatever it is
 * now. */
static int append_subject(sd_bus_message *question, const struct peer *peer)
{
        if (peer->name[0] == ':')
                return sd_bus_message_append(question, "(sa{sv})", "system-bus-name", 1, "name", "s",
                                             peer->name);
        if (peer->process.pid == 0 || peer->uid > INT32_MAX)
                return -ESRCH;
        return sd_bus_message_append(question, "(sa{sv})", "unix-process", 3, "pid", "u",
                                     (uint32_t) peer->process.pid, "start-time", "t",
                                     peer->process.start_time, "uid", "i", (int32_t) peer->uid);
}

static int send_question(struct call *call)
{
        _cleanup_(sd_bus_message_unrefp) sd_bus_message *question = NULL;
        bool interactive = sd_bus_message_get_allow_interactive_authorization(call->message) > 0;
        int r;

        if (!call->server->bus)
                return -ENOTCONN;

        r = sd_bus_message_new_method_call(call->server->bus, &question, POLKIT_NAME,
                                           "/org/freedesktop/PolicyKit1/Authority", POLKIT_NAME ".Authority",
                                           "CheckAuthorization");
        if (r < 0)
                return r;

        r = append_subject(question, call->peer);
        if (r >= 0)
                r = sd_bus_message_append(question, "sa{ss}us", actions[call->method->access], 0,
                                          interactive ? POLKIT_ALLOW_USER_INTERACTION : 0, "");
        if (r < 0)
                return r;

        return sd_bus_call_async(call->server->bus, &call->consent, question, on_answer, call,
                                 interactive ? INTERACTIVE_USEC : 0);
}

/* The queue is in order of arrival, so a user's open questions come before their waiting ones. */
static void ask_waiting(struct server *server, uid_t uid)
{
        unsigned n_asked = 0;

        for (struct call *call = server->consent_queue, *next; call && n_asked < ASKED_PER_USER_MAX;
             call = next) {
                next = call->next_for_consent;
                if (call->peer->uid != uid)
                        continue;

                if (call->consent || send_question(call) >= 0)
                        n_asked++;
                else
                        deny(call, SD_BUS_ERROR_ACCESS_DENIED, "polkit cannot be asked");
        }
}

static void turn_away(struct call *call)
{
        call_fail(call, -ESHUTDOWN, "the service is stopping");
        call_refuse(call);
}

void consent_ask(struct call *call)
{
        struct call **link = &call->server->consent_queue;
        unsigned n_queued = 0;

        if (call->server->stopping) {
                turn_away(call);
                return;
        }

        for (; *link; link = &(*link)->next_for_consent)
                n_queued += (*link)->peer->uid == call->peer->uid;
        if (n_queued >= QUEUED_PER_USER_MAX) {
                call_fail(call, -ENOBUFS, "user %u has %u calls that wait for polkit", call->peer->uid,
                          n_queued);
                call_refuse(call);
                return;
        }

        *link = call;
        ask_waiting(call->server, call->peer->uid);
}

void consent_cancel_all(struct server *server)
{
        while (server->consent_queue) {
                struct call *call = server->consent_queue;

                dequeue(call);
                turn_away(call);
        }
}
