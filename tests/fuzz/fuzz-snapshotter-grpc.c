/* SPDX-License-Identifier: Apache-2.0 */
/* A gRPC request, from its headers to its decoded message. Links lamina-snapshotter. */
#include <string.h>

#include "common/cleanup.h"
#include "snapshots.pb-c.h"
#include "snapshotter/grpc-private.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static const struct grpc_method methods[] = {
        { "s", "a", &wire__create_request__descriptor, NULL },
        { "s", "b", &wire__update_request__descriptor, NULL },
        { "s", "c", &wire__list_request__descriptor, NULL },
        { "s", "d", &wire__apply_request__descriptor, NULL },
        {},
};

/* The input is a path and a timeout, each ending in a NUL, and then the body, which is given in two parts. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
        static const char *const names[] = { ":path", "grpc-timeout" };
        struct grpc_service service = { .methods = methods };
        struct grpc_connection connection = { .service = &service };
        struct grpc_call call = { .connection = &connection, .is_post = true, .is_grpc = true };

        for (size_t i = 0; i < ELEMENTSOF(names); i++) {
                size_t length = strnlen((const char *) data, size);

                if (length == size)
                        return 0;
                grpc_request_add_header(&call, names[i], (const char *) data);
                data += length + 1;
                size -= length + 1;
        }

        if (grpc_request_check_headers(&call) == 0 && grpc_request_add_data(&call, data, size / 2) == 0 &&
            grpc_request_add_data(&call, data + size / 2, size - size / 2) == 0) {
                ProtobufCMessage *request = grpc_request_decode(&call);

                if (!request == (call.status == GRPC_OK))
                        abort();
                protobuf_c_message_free_unpacked(request, NULL);
        }

        buffer_free(&call.input);
        return 0;
}
