/* SPDX-License-Identifier: Apache-2.0 */
/* The part of libdbus that is used here, loaded when a client first needs the bus. */
#pragma once

#include <dbus/dbus.h>

#include "base/library.h"

/* clang-format off */
#define LIBDBUS_FUNCTIONS(X)                                                                                 \
        X(dbus_connection_can_send_type)                                                                     \
        X(dbus_connection_close)                                                                             \
        X(dbus_connection_get_is_authenticated)                                                              \
        X(dbus_connection_get_is_connected)                                                                  \
        X(dbus_connection_get_socket)                                                                        \
        X(dbus_connection_has_messages_to_send)                                                              \
        X(dbus_connection_open_private)                                                                      \
        X(dbus_connection_pop_message)                                                                       \
        X(dbus_connection_read_write)                                                                        \
        X(dbus_connection_send)                                                                              \
        X(dbus_connection_unref)                                                                             \
        X(dbus_error_free)                                                                                   \
        X(dbus_message_copy)                                                                                 \
        X(dbus_message_get_error_name)                                                                       \
        X(dbus_message_get_reply_serial)                                                                     \
        X(dbus_message_get_sender)                                                                           \
        X(dbus_message_get_type)                                                                             \
        X(dbus_message_has_signature)                                                                        \
        X(dbus_message_is_signal)                                                                            \
        X(dbus_message_iter_abandon_container_if_open)                                                       \
        X(dbus_message_iter_append_basic)                                                                    \
        X(dbus_message_iter_append_fixed_array)                                                              \
        X(dbus_message_iter_close_container)                                                                 \
        X(dbus_message_iter_get_arg_type)                                                                    \
        X(dbus_message_iter_get_basic)                                                                       \
        X(dbus_message_iter_get_fixed_array)                                                                 \
        X(dbus_message_iter_init)                                                                            \
        X(dbus_message_iter_init_append)                                                                     \
        X(dbus_message_iter_next)                                                                            \
        X(dbus_message_iter_open_container)                                                                  \
        X(dbus_message_iter_recurse)                                                                         \
        X(dbus_message_new_method_call)                                                                      \
        X(dbus_message_set_allow_interactive_authorization)                                                  \
        X(dbus_message_iter_get_element_count)                                                               \
        X(dbus_message_iter_get_signature)                                                                   \
        X(dbus_free)                                                                                         \
        X(dbus_message_set_auto_start)                                                                       \
        X(dbus_message_set_destination)                                                                      \
        X(dbus_message_unref)
/* clang-format on */

LIBDBUS_FUNCTIONS(LAZY_DECLARE)

int libdbus_load(void);

static inline void message_unrefp(DBusMessage **message)
{
        if (*message)
                sym_dbus_message_unref(*message);
}
