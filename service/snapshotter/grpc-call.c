/* SPDX-License-Identifier: Apache-2.0 */
/* A call's life, and its response. */
#include <endian.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/cleanup.h"
#include "grpc-private.h"

/* Less than this waits for the call's end, so that a short response takes one write. */
#define OUTPUT_BATCH 65536

void grpc_call_set_status(struct grpc_call *call, enum grpc_status status, const char *format, ...)
{
        va_list arguments;

        call->status = status;
        va_start(arguments, format);
        vsnprintf(call->detail, sizeof(call->detail), format, arguments);
        va_end(arguments);
}

static nghttp2_nv header(const char *name, const char *value)
{
        return (nghttp2_nv){ (uint8_t *) name, (uint8_t *) value, strlen(name), strlen(value), 0 };
}

/* Percent-encodes a status message. Control characters are dropped, as it ends up in logs and terminals. */
static void encode_detail(const char *detail, char *encoded)
{
        for (const uint8_t *c = (const uint8_t *) detail; *c; c++) {
                bool is_c1 = c[0] == 0xc2 && c[1] >= 0x80 && c[1] < 0xa0;

                if (*c < ' ' || *c == 0x7f || is_c1) {
                        *encoded++ = '?';
                        c += is_c1;
                } else if (*c == '%' || *c > 0x7f || (*c == ' ' && !c[1])) {
                        encoded += sprintf(encoded, "%%%02X", *c);
                } else {
                        *encoded++ = (char) *c;
                }
        }
        *encoded = '\0';
}

static int submit_trailers(struct grpc_call *call)
{
        char status[16], detail[3 * GRPC_DETAIL_SIZE];
        nghttp2_nv trailers[2];

        snprintf(status, sizeof(status), "%d", (int) call->status);
        encode_detail(call->detail, detail);
        trailers[0] = header("grpc-status", status);
        trailers[1] = header("grpc-message", detail);

        return nghttp2_submit_trailer(call->connection->session, call->stream_id, trailers,
                                      call->status == GRPC_OK ? 1 : 2);
}

/* nghttp2 asks for no more than the client's flow-control windows allow. */
static ssize_t read_output(_unused_ nghttp2_session *session, _unused_ int32_t stream_id, uint8_t *data,
                           size_t size, uint32_t *flags, nghttp2_data_source *source, void *userdata)
{
        struct grpc_connection *connection = userdata;
        struct grpc_call *call = source->ptr;

        if (size > call->output.size)
                size = call->output.size;
        if (size > 0) {
                memcpy(data, call->output.data, size);
                buffer_consume(&call->output, size);
        }

        if (!call->finished) {
                pthread_cond_broadcast(&connection->changed);
                return size > 0 ? (ssize_t) size : NGHTTP2_ERR_DEFERRED;
        }
        if (call->output.size == 0) {
                *flags |= NGHTTP2_DATA_FLAG_EOF | NGHTTP2_DATA_FLAG_NO_END_STREAM;
                if (submit_trailers(call) != 0)
                        return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
        }
        return (ssize_t) size;
}

/* Tells nghttp2 that there is output. */
static void respond(struct grpc_call *call)
{
        const char *status = !call->is_post ? "405" : !call->is_grpc ? "415" : "200";
        nghttp2_nv headers[] = { header(":status", status), header("content-type", "application/grpc") };
        nghttp2_data_provider provider = { .source.ptr = call, .read_callback = read_output };
        struct grpc_connection *connection = call->connection;
        int r;

        if (call->responding)
                r = nghttp2_session_resume_data(connection->session, call->stream_id);
        else
                r = nghttp2_submit_response(connection->session, call->stream_id, headers,
                                            ELEMENTSOF(headers), &provider);
        if (nghttp2_is_fatal(r))
                connection->broken = true;
        call->responding = true;
}

static int check_locked(struct grpc_call *call)
{
        if (call->closed)
                return grpc_call_fail(call, GRPC_CANCELLED, "the call was cancelled");
        if (call->deadline_usec != 0 && now_usec(CLOCK_MONOTONIC) >= call->deadline_usec)
                return grpc_call_fail(call, GRPC_DEADLINE_EXCEEDED, "the call's deadline has passed");
        return 0;
}

int grpc_call_check(struct grpc_call *call)
{
        LOCKED(&call->connection->mutex);

        return check_locked(call);
}

static void wait_for_change(struct grpc_call *call)
{
        struct grpc_connection *connection = call->connection;
        struct timespec deadline = usec_timespec(call->deadline_usec);

        if (call->deadline_usec == 0)
                pthread_cond_wait(&connection->changed, &connection->mutex);
        else
                pthread_cond_clockwait(&connection->changed, &connection->mutex, CLOCK_MONOTONIC, &deadline);
}

int grpc_call_send(struct grpc_call *call, const ProtobufCMessage *message)
{
        size_t size = protobuf_c_message_get_packed_size(message);
        uint32_t announced = htobe32((uint32_t) size);
        uint8_t *frame;
        LOCKED(&call->connection->mutex);

        if (call->output.size >= OUTPUT_BATCH && !call->closed) {
                respond(call);
                grpc_connection_flush(call->connection);
        }
        while (check_locked(call) == 0 && call->output.size >= OUTPUT_BATCH)
                wait_for_change(call);
        if (call->status != GRPC_OK)
                return -1;

        frame = buffer_extend(&call->output, GRPC_PREFIX_SIZE + size);
        if (!frame)
                return grpc_call_out_of_memory(call);

        frame[0] = 0;
        memcpy(frame + 1, &announced, sizeof(announced));
        protobuf_c_message_pack(message, frame + GRPC_PREFIX_SIZE);
        return 0;
}

void grpc_call_finish(struct grpc_call *call)
{
        call->finished = true;
        buffer_free(&call->input);
        respond(call);
}

void grpc_call_close(struct grpc_call *call)
{
        call->closed = true;
        pthread_cond_broadcast(&call->connection->changed);
        if (call->running)
                return;

        LIST_REMOVE(call, link);
        buffer_free(&call->input);
        buffer_free(&call->output);
        free(call);
}

static void run(struct task *task)
{
        struct grpc_call *call = CONTAINER_OF(task, struct grpc_call, task);
        struct grpc_connection *connection = call->connection;
        ProtobufCMessage *request = grpc_call_check(call) < 0 ? NULL : grpc_request_decode(call);

        if (request) {
                call->method->handler(call, request, connection->service->userdata);
                protobuf_c_message_free_unpacked(request, NULL);
        }

        pthread_mutex_lock(&connection->mutex);
        call->running = false;
        if (call->closed) {
                grpc_call_close(call);
        } else {
                grpc_call_finish(call);
                grpc_connection_flush(connection);
        }
        pthread_mutex_unlock(&connection->mutex);
}

struct grpc_call *grpc_call_new(struct grpc_connection *connection, int32_t stream_id)
{
        struct grpc_call *call = calloc(1, sizeof(*call));

        if (!call)
                return NULL;

        call->task.run = run;
        call->connection = connection;
        call->stream_id = stream_id;
        LIST_INSERT_HEAD(&connection->calls, call, link);
        return call;
}

void grpc_call_start(struct grpc_call *call)
{
        call->running = true;
        if (thread_pool_submit(call->connection->workers, &call->task) < 0) {
                call->running = false;
                grpc_call_set_status(call, GRPC_RESOURCE_EXHAUSTED, "cannot start a thread");
                grpc_call_finish(call);
        }
}
