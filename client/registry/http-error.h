/* SPDX-License-Identifier: Apache-2.0 */
/* Putting a server's unwanted answer into words. */
#pragma once

#include "registry/http.h"

/* Returns a negative errno and sets the message. `secrets` may hold NULLs; a server that quotes one is not
 * repeated. */
int http_error_explain(const struct http_response *response, const char *const *secrets, size_t n_secrets,
                       bool logged_in);
