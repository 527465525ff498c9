/* SPDX-License-Identifier: Apache-2.0 */
/* Choosing what to evict, and evicting it. */
#pragma once

#include "prune/inventory.h"

/*
 * To the items that are `chosen` already, adds others in their order until all of them free `wanted`, or
 * none is left. Adds none whose layers would stay anyway. Sets each chosen item's `freed`.
 */
void evict_plan(struct inventory *inventory, struct amount wanted);

/*
 * Removes the item, and deletes the layers that only it kept. Returns 0, and leaves it, if it has been used,
 * tagged, labelled lamina.keep or removed since the inventory was taken.
 */
int evict_item(lamina_store *store, const struct item *item, uint64_t grace_usec);

/* Clears away what dead clients and power cuts have left, and returns when the space is back. */
int evict_leftovers(lamina_store *store);
