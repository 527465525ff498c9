/* SPDX-License-Identifier: Apache-2.0 */
#include "bus/call.h"

#include <inttypes.h>
#include <stdalign.h>
#include <string.h>
#include <sys/resource.h>

#include "bus/consent.h"
#include "bus/job.h"
#include "log.h"
#include "timer.h"

#define GUEST_NICENESS 10

struct allocation {
        struct allocation *next;
        alignas(max_align_t) char data[];
};

static void call_free(struct call *call)
{
        sd_bus_error_free(&call->error);
        sd_bus_message_unref(call->reply);
        sd_bus_message_unref(call->message);
        admission_end(call->peer, call->method->is_large, call->size);
        peer_unref(call->peer);
        free(call);
}

void call_refuse(struct call *call)
{
        log_debug("%s for %s: %s", sd_bus_message_get_member(call->message), call->peer->name,
                  call->error.message);
        (void) sd_bus_reply_method_error(call->message, &call->error);
        call_free(call);
}

/* Only reads are dropped: a caller may send a change and leave without waiting for the reply. */
static int run_unless_dropped(struct call *call)
{
        if (call->method->access != ACCESS_METADATA)
                return call->method->run(call);
        if (call->peer->gone)
                return -ECONNRESET;

        /* On Linux this is the thread's own. Guests have their own threads, unless none could be started. */
        if (!call->peer->trusted && gettid() != getpid())
                (void) setpriority(PRIO_PROCESS, 0, GUEST_NICENESS);
        return call->method->run(call);
}

static void call_run(struct work *work)
{
        struct call *call = CONTAINER_OF(work, struct call, work);
        int r = run_unless_dropped(call);

        /* The signature was checked, so this is sd-bus refusing a string that the bus let through. */
        if (r == -EBADMSG && !sd_bus_error_is_set(&call->error))
                r = call_fail(call, -EINVAL, "an argument is not valid text");
        if (r < 0 && !sd_bus_error_is_set(&call->error))
                call_fail(call, r, "%s failed: %s", sd_bus_message_get_member(call->message),
                          strerrordesc_np(-r) ?: "unknown error");
        call->result = r;

        if (peer_resource_put(call->borrowed) < 0 || lamina_release(call->layer) < 0)
                log_warning("%s", lamina_last_error());
        while (call->allocations)
                free(TAKE_VALUE(call->allocations, call->allocations->next));
}

static void call_done(struct work *work)
{
        struct call *call = CONTAINER_OF(work, struct call, work);
        bool answered = call->job && job_finish(call->job);

        if (!answered && call->result < 0) {
                call_refuse(call);
                return;
        }

        if (!answered && !call->peer->gone) {
                (void) sd_bus_send(NULL, call->reply, NULL);
                admission_charge(call->peer, call->reply_size);
        }
        call_free(call);
}

void call_proceed(struct call *call)
{
        struct server *server = call->server;
        struct worker_pool *workers = server->workers;

        if (call->method->is_job) {
                if (job_new(call) < 0) {
                        call_refuse(call);
                        return;
                }
                workers = server->job_workers;
        } else if (call->method->access == ACCESS_METADATA && !call->peer->trusted) {
                workers = server->guest_workers;
        }

        call->work = (struct work){ .run = call_run, .done = call_done };
        worker_submit(workers, &call->work);
}

int call_start(struct server *server, sd_bus_message *message, const struct method *method,
               sd_bus_error *error)
{
        struct peer *peer = server->caller;
        struct request_size size;
        struct call *call;
        int r;

        /* A bus sends no more calls once the name is given up. Letting go of something still works. */
        if (server->stopping && peer->connection && method->access != ACCESS_OWN)
                return error_set(error, -ESHUTDOWN, "the service is stopping");

        r = admission_begin(peer, message, method->is_large, &size, error);
        if (r <= 0)
                return r ?: 1;

        call = malloc(sizeof(*call));
        if (!call) {
                admission_end(peer, method->is_large, size);
                return -ENOMEM;
        }
        *call = (struct call){
                .method = method,
                .server = server,
                .peer = peer_ref(peer),
                .arrived_usec = now_usec(CLOCK_MONOTONIC),
                .store = server->store,
                .message = sd_bus_message_ref(message),
                .size = size,
        };

        r = sd_bus_message_new_method_return(message, &call->reply);
        if (r < 0) {
                call_free(call);
                return r;
        }

        if (call->peer->trusted || !access_needs_consent(method->access))
                call_proceed(call);
        else
                consent_ask(call);
        return 1;
}

void *call_allocate(struct call *call, size_t count, size_t size)
{
        struct allocation *allocation;

        /* Counts come from a message, whose size is limited to far less than could overflow here. */
        allocation = calloc(1, sizeof(*allocation) + count * size);
        if (!allocation)
                return NULL;

        allocation->next = call->allocations;
        call->allocations = allocation;
        return allocation->data;
}

static int check_naming(struct call *call, const char *ref, uint64_t id, uint64_t found)
{
        if (found == 0)
                return call_fail(call, -EINVAL, "no layer is named: the ref is empty, and there is no id");
        if (id != 0 && id != found)
                return call_fail(call, -ESTALE, "\"%s\" is layer %" PRIu64 ", not %" PRIu64, ref, found, id);
        return 0;
}

int call_find_layer(struct call *call, const char *ref, uint64_t id, uint64_t *ret_id)
{
        struct lamina_info info = { .struct_size = sizeof(info), .id = id };
        int r;

        r = *ref ? call_library(call, lamina_stat(call->store, ref, &info)) : 0;
        if (r < 0)
                return r;

        *ret_id = info.id;
        return check_naming(call, ref, id, info.id);
}

int call_get_layer(struct call *call, const char *ref, uint64_t id, lamina_layer **ret)
{
        int r;

        if (!*ref && id == 0)
                return check_naming(call, ref, id, 0);

        r = *ref ? lamina_get(call->store, ref, &call->layer) : lamina_get_id(call->store, id, &call->layer);
        if (r < 0)
                return call_library(call, r);

        *ret = call->layer;
        return check_naming(call, ref, id, lamina_layer_id(call->layer));
}

int call_use_layer(struct call *call, const char *ref, uint64_t id, lamina_layer **ret)
{
        call->borrowed = *ref ? NULL : peer_resources_borrow_layer(&call->peer->resources, id);
        if (!call->borrowed)
                return call_get_layer(call, ref, id, ret);

        *ret = call->borrowed->layer;
        return 0;
}

int call_keep_layer(struct call *call, lamina_layer *layer, bool hold)
{
        return hold ? peer_resources_add_layer(&call->peer->resources, layer)
                    : call_library(call, lamina_release(layer));
}
