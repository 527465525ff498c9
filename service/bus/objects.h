/* SPDX-License-Identifier: Apache-2.0 */
/* The parts of the interface. sd-bus joins the tables that share a path and an interface. */
#pragma once

#include "bus/server.h"

extern const sd_bus_vtable store_vtable[];
extern const sd_bus_vtable listing_vtable[];
extern const sd_bus_vtable layer_methods_vtable[];
extern const sd_bus_vtable mount_methods_vtable[];
extern const sd_bus_vtable image_methods_vtable[];
extern const sd_bus_vtable transfer_methods_vtable[];
extern const sd_bus_vtable change_methods_vtable[];
extern const sd_bus_vtable checkpoint_methods_vtable[];
extern const sd_bus_vtable maintenance_methods_vtable[];
extern const sd_bus_vtable registry_methods_vtable[];
extern const sd_bus_vtable announce_vtable[];

/* The object manager, and the introspection that lists all layers. */
int layer_tree_add(struct server *server, sd_bus *bus);

/* The reading of those of the store's properties that take a scan. */
int store_object_add(struct server *server, sd_bus *bus);
