/* SPDX-License-Identifier: Apache-2.0 */
/* How a call finds the tag that it has just set, which a client in a keyspace cannot do by its name. */
#pragma once

#include "core/store.h"

/* A ref for the image of `tag`: the tag itself, or in a keyspace the image's digest. NULL if the tag has
 * gone. */
const char *own_tag_ref(const lamina_store *store, const char *tag, char digest[static LAMINA_DIGEST_SIZE]);
