/* SPDX-License-Identifier: Apache-2.0 */
#include "remote/request.h"

#include <string.h>

#include "base/error.h"
#include "base/text.h"
#include "records/checksum.h"
#include "shm/wait.h"

/* The most that a length, a NUL and padding add to a value. */
#define VALUE_OVERHEAD 12

/* How long a service that has gone gets to come back, as it does in an upgrade. */
#define RESTART_USEC (5 * USEC_PER_SEC)
#define RETRY_USEC 20000

static DBusMessageIter *top(struct request *request)
{
        return &request->levels[request->depth];
}

void request_begin_at(struct request *request, struct remote *remote, const char *path, const char *interface,
                      const char *member)
{
        *request = (struct request){
                .remote = remote,
                .message = sym_dbus_message_new_method_call(LAMINA_BUS_NAME, path, interface, member),
        };
        if (!request->message) {
                request->result = error_oom();
                return;
        }

        sym_dbus_message_set_allow_interactive_authorization(request->message, true);
        sym_dbus_message_iter_init_append(request->message, top(request));
}

void request_begin(struct request *request, struct remote *remote, const char *member)
{
        request_begin_at(request, remote, LAMINA_BUS_PATH, LAMINA_BUS_INTERFACE, member);
}

void request_direct_to(struct request *request, const char *service)
{
        if (request->result >= 0 && !sym_dbus_message_set_destination(request->message, service))
                request->result = error_oom();
}

void request_done(struct request *request)
{
        for (; request->depth > 0; request->depth--)
                sym_dbus_message_iter_abandon_container_if_open(top(request) - 1, top(request));
        message_unrefp(&request->message);
        request->message = NULL;
}

/* A bus would disconnect us for a message that is too large, and with that end our handles and mounts. */
static bool reserve(struct request *request, size_t size)
{
        if (request->result < 0)
                return false;

        if (size > LAMINA_BUS_MESSAGE_MAX || request->size + size > LAMINA_BUS_MESSAGE_MAX)
                request->result =
                        error_set(-EMSGSIZE, "the arguments exceed the %d MiB of a call to the service",
                                  LAMINA_BUS_MESSAGE_MAX >> 20);
        request->size += size + VALUE_OVERHEAD;
        return request->result >= 0;
}

void request_basic(struct request *request, int type, const void *value)
{
        if (reserve(request, 0) && !sym_dbus_message_iter_append_basic(top(request), type, value))
                request->result = type == DBUS_TYPE_UNIX_FD
                                          ? error_errno(-errno, "cannot pass the descriptor")
                                          : error_oom();
}

/* libdbus would abort the process at a string that is not UTF-8. */
void request_text(struct request *request, const char *what, const char *text)
{
        if (!text)
                text = "";
        if (!reserve(request, strlen(text)))
                return;

        if (text_is_utf8(text))
                request_basic(request, DBUS_TYPE_STRING, &text);
        else
                request->result = error_set(-EINVAL, "the %s \"%.256s\" is not valid UTF-8", what, text);
}

/* The empty string stands for NULL on the bus, so a ref that really is empty must not be sent. */
void request_ref(struct request *request, const char *ref)
{
        if (ref && !*ref && request->result >= 0)
                request->result = error_set(-ENOENT, "no layer or image is named \"\"");
        request_text(request, "ref", ref);
}

void request_open(struct request *request, int type, const char *signature)
{
        if (!reserve(request, 0))
                return;

        if (sym_dbus_message_iter_open_container(top(request), type, signature, top(request) + 1))
                request->depth++;
        else
                request->result = error_oom();
}

void request_close(struct request *request)
{
        if (request->result < 0)
                return;

        request->depth--;
        if (!sym_dbus_message_iter_close_container(top(request), top(request) + 1))
                request->result = error_oom();
}

void request_bytes(struct request *request, const void *data, size_t size)
{
        request_open(request, DBUS_TYPE_ARRAY, "y");
        if (size > 0 && !data && request->result >= 0)
                request->result = error_set(-EINVAL, "%zu bytes of data are NULL", size);
        if (size > 0 && reserve(request, size) &&
            !sym_dbus_message_iter_append_fixed_array(top(request), DBUS_TYPE_BYTE, &data, (int) size))
                request->result = error_oom();
        request_close(request);
}

void request_labels(struct request *request, const struct lamina_label *labels, size_t n_labels)
{
        if (n_labels > 0 && !labels && request->result >= 0)
                request->result = error_set(-EINVAL, "the labels are NULL");

        request_open(request, DBUS_TYPE_ARRAY, "{ss}");
        for (size_t i = 0; labels && i < n_labels && request->result >= 0; i++) {
                if (!labels[i].value)
                        continue;

                request_open(request, DBUS_TYPE_DICT_ENTRY, NULL);
                request_text(request, "label key", labels[i].key);
                request_text(request, "label value", labels[i].value);
                request_close(request);
        }
        request_close(request);
}

void option_open(struct request *request, const char *name, const char *signature)
{
        request_open(request, DBUS_TYPE_DICT_ENTRY, NULL);
        request_basic(request, DBUS_TYPE_STRING, &name);
        request_open(request, DBUS_TYPE_VARIANT, signature);
}

void option_close(struct request *request)
{
        request_close(request);
        request_close(request);
}

void option_switch(struct request *request, const char *name, bool value)
{
        if (!value)
                return;

        option_open(request, name, "b");
        request_basic(request, DBUS_TYPE_BOOLEAN, &(dbus_bool_t){ true });
        option_close(request);
}

void option_number(struct request *request, const char *name, uint64_t value)
{
        option_number_if(request, value != 0, name, value);
}

void option_number_if(struct request *request, bool given, const char *name, uint64_t value)
{
        if (!given)
                return;

        option_open(request, name, "t");
        request_basic(request, DBUS_TYPE_UINT64, &value);
        option_close(request);
}

void option_text(struct request *request, const char *name, const char *value)
{
        if (!value)
                return;

        option_open(request, name, "s");
        request_text(request, name, value);
        option_close(request);
}

void option_labels(struct request *request, const struct lamina_label *labels, size_t n_labels)
{
        if (n_labels == 0)
                return;

        option_open(request, "labels", "a{ss}");
        request_labels(request, labels, n_labels);
        option_close(request);
}

/* The store's id keeps our ids from reaching a successor of the service that has another store. */
void request_options(struct request *request)
{
        request_open(request, DBUS_TYPE_ARRAY, "{sv}");
        option_text(request, "store-id", request->remote->info.store_id);
        option_text(request, "keyspace", request->remote->keyspace);
        option_number(request, "timeout-usec", request->remote->timeout_usec);
}

static int error_from_reply(DBusMessage *reply)
{
        const char *name = sym_dbus_message_get_error_name(reply), *text = name;
        DBusMessageIter arguments;
        int code;

        if (!name)
                return 0;

        code = lamina_bus_error_code(name);
        if (strcmp(name, DBUS_ERROR_NO_REPLY) == 0)
                return error_set(code, "the service ended before it answered");
        if (strcmp(name, DBUS_ERROR_UNKNOWN_OBJECT) == 0)
                return error_set(-ECONNRESET, "the service was restarted before it had finished");
        if (strcmp(name, DBUS_ERROR_SERVICE_UNKNOWN) == 0 || strcmp(name, DBUS_ERROR_NAME_HAS_NO_OWNER) == 0)
                return error_set(code, "the service is no longer running");

        if (sym_dbus_message_iter_init(reply, &arguments) &&
            sym_dbus_message_iter_get_arg_type(&arguments) == DBUS_TYPE_STRING)
                reply_read(&arguments, &text);
        return error_set(code, "%s", text);
}

static void note_sender(struct remote *remote, DBusMessage *reply)
{
        const char *name = sym_dbus_message_get_sender(reply) ?: "";
        const uint64_t sum = checksum(name, strlen(name));

        if (remote->service_sum != sum && atomic_exchange(&remote->service_sum, sum) != 0)
                remote->n_successors++;
}

static int send_once(struct request *request, DBusMessage **ret)
{
        _cleanup_(message_unrefp) DBusMessage *reply = NULL;
        int r;

        r = service_call(request->remote, request->message, &reply);
        if (r >= 0)
                r = error_from_reply(reply);
        if (r < 0)
                return r;

        note_sender(request->remote, reply);
        *ret = TAKE_PTR(reply);
        return 0;
}

/* Those two errors mean that the call was not begun, so it is safe to repeat. */
static int send_patiently(struct request *request, DBusMessage **ret)
{
        uint64_t patience = request->remote->timeout_usec ?: RESTART_USEC,
                 start = clock_usec(CLOCK_MONOTONIC);

        for (bool is_last = false;;) {
                int r = send_once(request, ret);
                DBusMessage *copy;

                if ((r != -ECONNREFUSED && r != -ESHUTDOWN) || !request->remote->established ||
                    request->void_without_service || is_last)
                        return r;

                is_last = clock_usec(CLOCK_MONOTONIC) - start >= patience;
                if (is_last && !service_return_to_bus(request->remote))
                        return r;

                copy = sym_dbus_message_copy(request->message);
                if (!copy)
                        return error_oom();
                sym_dbus_message_unref(request->message);
                request->message = copy;
                (void) usleep(RETRY_USEC);
        }
}

int request_send(struct request *request, const char *signature, struct reply *reply)
{
        _cleanup_(message_unrefp) DBusMessage *message = NULL;
        int r;

        if (request->depth > 0)
                request_close(request);

        if (request->result >= 0)
                sym_dbus_message_set_auto_start(request->message, request->remote->may_start);
        r = request->result ?: send_patiently(request, &message);

        /* The message holds copies of descriptors, and the other end of a pipe waits for those to close. */
        request_done(request);
        if (r < 0)
                return request->void_without_service &&
                                       (r == -ECONNREFUSED || r == -ECONNRESET || r == -ESHUTDOWN)
                               ? 0
                               : r;
        if (!sym_dbus_message_has_signature(message, signature))
                return error_set(-EPROTO, "the service's reply does not have the type \"%s\"", signature);

        if (reply) {
                reply_done(reply);
                (void) sym_dbus_message_iter_init(message, &reply->next);
                reply->message = TAKE_PTR(message);
        }
        return 0;
}
