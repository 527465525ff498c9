/* SPDX-License-Identifier: Apache-2.0 */
/* A client's pool of libcurl handles, each of which keeps its sockets open between exchanges. */
#pragma once

#include "registry/curl.h"
#include "registry/http.h"

struct http_connection {
        CURLM *multi;
        CURL *easy;
        char detail[CURL_ERROR_SIZE];
        struct http_connection *next;
};

/* Gives a handle with all options set that depend on the client and the site, but not on the request. */
int http_pool_take(struct http_client *client, const struct site *site, struct http_connection **ret);
void http_pool_return(struct http_client *client, struct http_connection *connection);

/* Turns libcurl's failure into an errno and a message that holds no secret. */
int http_pool_error(const struct http_connection *connection, const struct site *site, CURLcode code);
