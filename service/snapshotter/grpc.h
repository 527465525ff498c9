/* SPDX-License-Identifier: Apache-2.0 */
/*
 * A gRPC server for a Unix socket, with calls that take one message and answer with any number. Each
 * connection has a thread, and each call runs on a worker.
 *
 * nghttp2 and protobuf-c do most of it. gRPC's own library would bring a C++ runtime for a five-byte prefix
 * and a trailer.
 */
#pragma once

#include <protobuf-c/protobuf-c.h>
#include <stdbool.h>

enum grpc_status {
        GRPC_OK = 0,
        GRPC_CANCELLED = 1,
        GRPC_UNKNOWN = 2,
        GRPC_INVALID_ARGUMENT = 3,
        GRPC_DEADLINE_EXCEEDED = 4,
        GRPC_NOT_FOUND = 5,
        GRPC_ALREADY_EXISTS = 6,
        GRPC_PERMISSION_DENIED = 7,
        GRPC_RESOURCE_EXHAUSTED = 8,
        GRPC_FAILED_PRECONDITION = 9,
        GRPC_UNIMPLEMENTED = 12,
        GRPC_INTERNAL = 13,
        GRPC_UNAVAILABLE = 14,
        GRPC_DATA_LOSS = 15,
};

struct grpc_call;
struct grpc_server;

/* Returns 0, or the negative result of one of the grpc_call functions, which have set the call's status. */
typedef int grpc_handler(struct grpc_call *call, const void *request, void *userdata);

struct grpc_method {
        const char *service;
        const char *name;
        const ProtobufCMessageDescriptor *request;
        grpc_handler *handler;
};

struct grpc_service {
        const struct grpc_method *methods; /* ends with one that has no name */
        void *userdata;
};

/* Serves root and this process's user. The socket stays the caller's. */
int grpc_server_start(int listen_fd, const struct grpc_service *service, struct grpc_server **ret);

/* Gives running calls a moment to answer, cancels the rest, and waits for their handlers. Accepts NULL. */
void grpc_server_stop(struct grpc_server *server);

/* Queues a message. Waits while the client is far behind, and fails if it gives up meanwhile. */
int grpc_call_send(struct grpc_call *call, const ProtobufCMessage *message);

/* Fails if the client has cancelled the call or left, or if the call's deadline has passed. */
int grpc_call_check(struct grpc_call *call);

/* Sets the status that the call will end with. */
__attribute__((format(printf, 3, 4))) void
grpc_call_set_status(struct grpc_call *call, enum grpc_status status, const char *format, ...);

#define grpc_call_fail(call, ...) (grpc_call_set_status(call, __VA_ARGS__), -1)
#define grpc_call_out_of_memory(call) grpc_call_fail(call, GRPC_RESOURCE_EXHAUSTED, "out of memory")
