/* SPDX-License-Identifier: Apache-2.0 */
/* What the parts of the gRPC server share. */
#pragma once

#include <nghttp2/nghttp2.h>
#include <pthread.h>

#include "common/buffer.h"
#include "grpc.h"
#include "thread-pool.h"
#include "timer.h"

#define GRPC_PREFIX_SIZE 5              /* before each message: a compression flag and a 32-bit length */
#define GRPC_MESSAGE_MAX (16 * 1048576) /* the most that containerd sends */
#define GRPC_DETAIL_SIZE 2048

struct grpc_connection {
        const struct grpc_service *service;
        struct thread_pool *workers;
        int fd;
        int wake_fd; /* makes the connection's thread look at the session again */

        /* Guards what follows and the calls. Never held while a handler runs or the socket blocks. */
        pthread_mutex_t mutex;
        pthread_cond_t changed; /* a call's output has drained, or a call has closed or ended */
        nghttp2_session *session;
        struct buffer output;
        LIST_HEAD(, grpc_call) calls;
        bool broken;
};

/* Freed once its stream is closed and it is not running. */
struct grpc_call {
        struct task task;
        LIST_ENTRY(grpc_call) link;
        struct grpc_connection *connection;
        int32_t stream_id;

        /* The request. Read-only once the call runs. */
        const struct grpc_method *method;
        bool is_post;
        bool is_grpc;
        uint64_t deadline_usec; /* on the monotonic clock; 0 for none */
        struct buffer input;

        /* The handler's alone while the call runs. */
        enum grpc_status status;
        char detail[GRPC_DETAIL_SIZE];

        struct buffer output;
        bool running;
        bool responding; /* the response's headers are submitted */
        bool finished;   /* nothing will be added to the output */
        bool closed;
};

/* Serves `fd` until the client leaves or `stop_fd` polls readable, and waits for the calls' handlers. */
int grpc_connection_serve(int fd, int stop_fd, const struct grpc_service *service,
                          struct thread_pool *workers);

/* Decodes the request, NULL after a failure, for protobuf_c_message_free_unpacked(). */
ProtobufCMessage *grpc_request_decode(struct grpc_call *call);

/* The rest need the connection's mutex. */

/* Writes what the socket takes at once, and leaves the rest to the connection's thread. */
void grpc_connection_flush(struct grpc_connection *connection);

struct grpc_call *grpc_call_new(struct grpc_connection *connection, int32_t stream_id);
void grpc_call_start(struct grpc_call *call);
void grpc_call_finish(struct grpc_call *call);
void grpc_call_close(struct grpc_call *call);

/* These take the request as it arrives. After a failure the call is to be finished. */
void grpc_request_add_header(struct grpc_call *call, const char *name, const char *value);
int grpc_request_check_headers(struct grpc_call *call);
int grpc_request_add_data(struct grpc_call *call, const uint8_t *data, size_t size);
