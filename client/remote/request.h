/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Building a call, sending it, and reading its reply. A request remembers its first failure, which sending it
 * returns, so that its arguments can be listed without a check after each.
 */
#pragma once

#include "remote/service.h"

#define REQUEST_DEPTH_MAX 8

struct request {
        struct remote *remote;
        DBusMessage *message;
        DBusMessageIter levels[REQUEST_DEPTH_MAX];
        unsigned depth;
        size_t size;
        int result;
        bool void_without_service; /* it only lets go of something, which a service that ends does too */
};

struct reply {
        DBusMessage *message;
        DBusMessageIter next;
};

/* A method of the registry, or of any object of the service. */
void request_begin(struct request *request, struct remote *remote, const char *member);
void request_begin_at(struct request *request, struct remote *remote, const char *path, const char *interface,
                      const char *member);
void request_done(struct request *request);

/* Sends it to the service with that unique name, and never to a successor. */
void request_direct_to(struct request *request, const char *service);

/* `what` names the text in an error. NULL is sent as the empty string. */
void request_text(struct request *request, const char *what, const char *text);
void request_ref(struct request *request, const char *ref);
void request_basic(struct request *request, int type, const void *value);
void request_bytes(struct request *request, const void *data, size_t size);
void request_labels(struct request *request, const struct lamina_label *labels, size_t n_labels);
void request_open(struct request *request, int type, const char *signature);
void request_close(struct request *request);

/* Opens the options, which are a call's last argument, with those that each call has. */
void request_options(struct request *request);

/* These leave out an option that is false, 0, NULL or empty. */
void option_switch(struct request *request, const char *name, bool value);
void option_number(struct request *request, const char *name, uint64_t value);
void option_text(struct request *request, const char *name, const char *value);
void option_labels(struct request *request, const struct lamina_label *labels, size_t n_labels);

/* For a number whose absence means something other than 0. */
void option_number_if(struct request *request, bool given, const char *name, uint64_t value);

/* Between these goes the value of any other option. */
void option_open(struct request *request, const char *name, const char *signature);
void option_close(struct request *request);

/* Turns an error reply into its errno and message. `reply` may be NULL. */
int request_send(struct request *request, const char *signature, struct reply *reply);

/* The unique name of the service that answered. */
static inline const char *reply_sender(const struct reply *reply)
{
        return sym_dbus_message_get_sender(reply->message) ?: LAMINA_BUS_NAME;
}

/* Reads the next value, whose type the signature has settled. A string lives as long as the reply. */
void reply_read(DBusMessageIter *next, void *ret);

/* Steps over the array or struct that comes next, and gives its content. Returns false at the end. */
bool reply_enter(DBusMessageIter *next, DBusMessageIter *ret);

/* The id in a layer's object path; 0 for "/". */
uint64_t layer_id_from_path(const char *path);

/* These look in the a{sv} that comes next. They leave `ret` alone unless the key is there with that type. */
bool reply_lookup(const struct reply *reply, const char *key, int type, void *ret);
bool reply_lookup_array(const struct reply *reply, const char *key, const char *signature,
                        DBusMessageIter *ret);

/* Reads the "as" that comes next, NULL-terminated, for free(). Returns NULL without memory. */
const char **reply_read_texts(DBusMessageIter *next, size_t *ret_n);

static inline bool reply_at_end(DBusMessageIter *next)
{
        return sym_dbus_message_iter_get_arg_type(next) == DBUS_TYPE_INVALID;
}

static inline void reply_done(struct reply *reply)
{
        message_unrefp(&reply->message);
        reply->message = NULL;
}
