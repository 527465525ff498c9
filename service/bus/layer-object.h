/* SPDX-License-Identifier: Apache-2.0 */
/* org.lamina.Layer1: each layer as an object, read from the segment when someone asks. */
#pragma once

#include "bus/server.h"

#define LAYER_INTERFACE "org.lamina.Layer1"

int layer_objects_add(struct server *server, sd_bus *bus);

/* Appends the a{sv} of all properties. Safe from any thread. */
int layer_append_properties(sd_bus_message *message, lamina_store *store, const struct lamina_info *info,
                            size_t *used, sd_bus_error *error);
