/* SPDX-License-Identifier: Apache-2.0 */
/* Getting a request through: following redirects, and trying again after passing failures. */
#pragma once

#include "registry/http.h"

/*
 * Succeeds for any final status. The authorization goes only to the site of `request->url`, and a client of a
 * TLS site never speaks plain HTTP.
 */
int http_send(struct http_client *client, const struct http_request *request, struct http_response **ret);

/* Whether trying again may help. `result` is an exchange's; `response` is looked at if that is 0. */
bool http_may_pass(const struct http_client *client, int result, const struct http_response *response);

/*
 * Counts a failure in `*failures`, and waits before the next attempt. Returns 1 to try again, 0 to give up,
 * or -ECANCELED. `response` may be NULL. Leaves the error message alone unless it fails.
 */
int http_back_off(struct http_client *client, uint64_t *failures, const struct http_response *response,
                  const char *subject);
