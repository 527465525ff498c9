/* SPDX-License-Identifier: Apache-2.0 */
/*
 * A method call that may block. The loop finds out who calls and whether they may; a worker then runs the
 * method, which reads the arguments and fills the reply; the loop sends it. sd-bus is not thread-safe, but
 * reading and filling a message touch only that message.
 */
#pragma once

#include "bus/message.h"
#include "bus/peer.h"

/* What a caller who is not trusted needs polkit's consent for. */
enum access {
        ACCESS_METADATA, /* none: anyone may */
        ACCESS_OWN,      /* none: it touches only what is tied to the caller */
        ACCESS_MANAGE,
        ACCESS_MOUNT,
        ACCESS_READ,
        ACCESS_PULL, /* these two also lend the service's access to the network */
        ACCESS_PUSH,
};

static inline bool access_needs_consent(enum access access)
{
        return access != ACCESS_METADATA && access != ACCESS_OWN;
}

struct call;

struct method {
        int (*run)(struct call *call);
        enum access access;
        bool is_job;
        bool is_large; /* its reply may take megabytes, so a caller gets few at a time */
};

struct call {
        struct work work;
        const struct method *method;
        struct server *server;
        struct peer *peer;
        lamina_store *store;   /* with the keyspace that the options asked for */
        uint64_t arrived_usec; /* on the monotonic clock */
        struct job *job;
        int tied; /* the job is cancelled when the caller disconnects */

        sd_bus_message *message;
        struct request_size size;
        sd_bus_message *reply;
        size_t reply_size; /* for reply_reserve() */
        int list_result;   /* of a library's callback that appends to a message, and can return nothing */
        sd_bus_error error;
        int result;

        /* Let go when the method returns. */
        struct peer_resource *borrowed;
        lamina_layer *layer;
        struct allocation *allocations;

        sd_bus_slot *consent;
        struct call *next_for_consent;
};

/* Defines on_FUNCTION(), the sd-bus handler that runs `function` as a call. */
#define CALL_HANDLER(function, ...)                                                                          \
        static int on_##function(sd_bus_message *message, void *server, sd_bus_error *error)                 \
        {                                                                                                    \
                static const struct method method = { .run = function, .access = __VA_ARGS__ };              \
                return call_start(server, message, &method, error);                                          \
        }

/* sd-bus's own check of privileges is off, since call_start() does it. */
#define METHOD(member, arguments, results, handler)                                                          \
        SD_BUS_METHOD_WITH_ARGS(member, SD_BUS_ARGS arguments, SD_BUS_RESULT results, handler,               \
                                SD_BUS_VTABLE_UNPRIVILEGED)

int call_start(struct server *server, sd_bus_message *message, const struct method *method,
               sd_bus_error *error);

/* For the loop: runs a call that is allowed, or answers it with `call->error` and frees it. */
void call_proceed(struct call *call);
void call_refuse(struct call *call);

/* The rest is for methods. A method returns a negative errno, and sets an error where it knows more. */
#define call_fail(call, ...) error_set(&(call)->error, __VA_ARGS__)
#define call_library(call, result) error_from_library(&(call)->error, (result))

/* Memory that lasts until the method returns. */
void *call_allocate(struct call *call, size_t count, size_t size);

/* A layer is named by a ref, or by an empty ref and an id. With both, they must agree. */
int call_find_layer(struct call *call, const char *ref, uint64_t id, uint64_t *ret_id);

/* The same, for a new handle in `call->layer`. */
int call_get_layer(struct call *call, const char *ref, uint64_t id, lamina_layer **ret);

/* The same, but by id it borrows the caller's own handle, which reaches a layer that was removed too. */
int call_use_layer(struct call *call, const char *ref, uint64_t id, lamina_layer **ret);

/* D-Bus has no null: the empty string stands for it. */
static inline const char *empty_to_null(const char *text)
{
        return text && *text ? text : NULL;
}

/* Ties a new handle to the caller's connection, or releases it. */
int call_keep_layer(struct call *call, lamina_layer *layer, bool hold);
