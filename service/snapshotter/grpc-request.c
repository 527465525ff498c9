/* SPDX-License-Identifier: Apache-2.0 */
/* Reading a call's headers and its one message. */
#include <endian.h>
#include <stdlib.h>
#include <string.h>

#include "grpc-private.h"

enum {
        WIRE_VARINT = 0,
        WIRE_64_BITS = 1,
        WIRE_SIZED = 2,
};

static const struct grpc_method *find_method(const struct grpc_service *service, const char *path)
{
        for (const struct grpc_method *method = service->methods; method->name; method++) {
                size_t length = strlen(method->service);

                if (path[0] == '/' && strncmp(path + 1, method->service, length) == 0 &&
                    path[length + 1] == '/' && strcmp(path + length + 2, method->name) == 0)
                        return method;
        }
        return NULL;
}

/* A timeout is up to eight digits and a unit. Anything else is taken as none. */
static uint64_t parse_deadline(const char *timeout)
{
        static const char units[] = "umSMH";
        static const uint64_t usec[] = { 1, 1000, 1000000, 60000000, 3600000000 };
        size_t n_digits = strspn(timeout, "0123456789");
        uint64_t count = strtoull(timeout, NULL, 10);
        const char *unit;

        if (n_digits == 0 || n_digits > 8 || strlen(timeout) != n_digits + 1)
                return 0;
        if (timeout[n_digits] == 'n')
                return now_usec(CLOCK_MONOTONIC) + count / 1000;

        unit = strchr(units, timeout[n_digits]);
        return unit ? now_usec(CLOCK_MONOTONIC) + count * usec[unit - units] : 0;
}

void grpc_request_add_header(struct grpc_call *call, const char *name, const char *value)
{
        if (strcmp(name, ":path") == 0) {
                call->method = find_method(call->connection->service, value);
                if (!call->method)
                        grpc_call_set_status(call, GRPC_UNIMPLEMENTED, "unknown method %s", value);
        } else if (strcmp(name, ":method") == 0) {
                call->is_post = strcmp(value, "POST") == 0;
        } else if (strcmp(name, "content-type") == 0) {
                call->is_grpc = strncmp(value, "application/grpc", strlen("application/grpc")) == 0;
        } else if (strcmp(name, "grpc-timeout") == 0) {
                call->deadline_usec = parse_deadline(value);
        }
}

int grpc_request_check_headers(struct grpc_call *call)
{
        if (!call->is_post || !call->is_grpc)
                return grpc_call_fail(call, GRPC_INTERNAL, "expected a POST of application/grpc");

        return call->method ? 0 : -1;
}

static size_t announced_size(const struct buffer *input)
{
        uint32_t size;

        memcpy(&size, input->data + 1, sizeof(size));
        return be32toh(size);
}

int grpc_request_add_data(struct grpc_call *call, const uint8_t *data, size_t size)
{
        struct buffer *input = &call->input;

        if (!buffer_append(input, data, size))
                return grpc_call_out_of_memory(call);
        if (input->size < GRPC_PREFIX_SIZE)
                return 0;

        if (input->data[0] != 0)
                return grpc_call_fail(call, GRPC_UNIMPLEMENTED, "compressed messages are not supported");
        if (announced_size(input) > GRPC_MESSAGE_MAX)
                return grpc_call_fail(call, GRPC_RESOURCE_EXHAUSTED,
                                      "a message of %zu bytes is over the limit of %d", announced_size(input),
                                      GRPC_MESSAGE_MAX);
        if (input->size - GRPC_PREFIX_SIZE > announced_size(input))
                return grpc_call_fail(call, GRPC_INTERNAL, "the request has more than one message");
        return 0;
}

static uint64_t take_varint(const uint8_t **position, const uint8_t *end)
{
        uint64_t value = 0;

        for (unsigned shift = 0; *position < end && shift < 64; shift += 7) {
                uint8_t byte = *(*position)++;

                value |= (uint64_t) (byte & 0x7f) << shift;
                if (byte < 0x80)
                        break;
        }
        return value;
}

/*
 * protobuf-c would cut a string at a NUL, and one key would stand for another. The recursion follows the
 * descriptors, none of which contains itself.
 */
/* NOLINTNEXTLINE(misc-no-recursion) */
static bool has_nul(const ProtobufCMessageDescriptor *descriptor, const uint8_t *position, const uint8_t *end)
{
        while (position < end) {
                uint64_t tag = take_varint(&position, end), size;
                const ProtobufCFieldDescriptor *field;

                if (tag % 8 == WIRE_VARINT) {
                        take_varint(&position, end);
                        continue;
                }

                size = tag % 8 == WIRE_SIZED ? take_varint(&position, end) : tag % 8 == WIRE_64_BITS ? 8 : 4;
                if (size > (size_t) (end - position))
                        return true;

                field = protobuf_c_message_descriptor_get_field(descriptor, (unsigned) (tag / 8));
                if (field && field->type == PROTOBUF_C_TYPE_STRING && memchr(position, 0, size))
                        return true;
                if (field && field->type == PROTOBUF_C_TYPE_MESSAGE &&
                    has_nul(field->descriptor, position, position + size))
                        return true;
                position += size;
        }
        return false;
}

ProtobufCMessage *grpc_request_decode(struct grpc_call *call)
{
        const ProtobufCMessageDescriptor *descriptor = call->method->request;
        const struct buffer *input = &call->input;
        ProtobufCMessage *request;
        const uint8_t *data;

        if (input->size < GRPC_PREFIX_SIZE || input->size - GRPC_PREFIX_SIZE < announced_size(input)) {
                grpc_call_set_status(call, GRPC_INTERNAL, "the request ends before its message does");
                return NULL;
        }

        data = (const uint8_t *) input->data + GRPC_PREFIX_SIZE;
        request = protobuf_c_message_unpack(descriptor, NULL, announced_size(input), data);
        if (!request) {
                grpc_call_set_status(call, GRPC_INTERNAL, "cannot decode the %s request", call->method->name);
                return NULL;
        }
        if (has_nul(descriptor, data, data + announced_size(input))) {
                protobuf_c_message_free_unpacked(request, NULL);
                grpc_call_set_status(call, GRPC_INVALID_ARGUMENT, "a string in the request has a NUL byte");
                return NULL;
        }
        return request;
}
