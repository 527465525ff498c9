/* SPDX-License-Identifier: Apache-2.0 */
/* The images and untagged layers that du lists and prune evicts. */
#pragma once

#include <lamina.h>

#include "output/json.h"

/* Its tags with commas, else its short digest. For free(). */
char *space_item_name(const struct lamina_space_item *item);

/* A lamina_space_item_fn that adds to an open array. */
void space_item_write_json(void *json, const struct lamina_space_item *item);
