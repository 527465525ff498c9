/* SPDX-License-Identifier: Apache-2.0 */
/* libcurl, loaded when first needed. */
#pragma once

#define CURL_DISABLE_TYPECHECK
#include <curl/curl.h>

#include "base/library.h"

/* clang-format off */
#define CURL_FUNCTIONS(X) \
        X(curl_easy_cleanup) \
        X(curl_easy_escape) \
        X(curl_easy_getinfo) \
        X(curl_easy_init) \
        X(curl_easy_reset) \
        X(curl_easy_setopt) \
        X(curl_easy_strerror) \
        X(curl_free) \
        X(curl_global_init) \
        X(curl_multi_add_handle) \
        X(curl_multi_cleanup) \
        X(curl_multi_info_read) \
        X(curl_multi_init) \
        X(curl_multi_perform) \
        X(curl_multi_poll) \
        X(curl_multi_remove_handle) \
        X(curl_slist_append) \
        X(curl_slist_free_all) \
        X(curl_url) \
        X(curl_url_cleanup) \
        X(curl_url_get) \
        X(curl_url_set) \
        X(curl_version_info)
/* clang-format on */

CURL_FUNCTIONS(LAZY_DECLARE)

/* Loads and initialises the library. Comes before every other call in this folder that needs it. */
int libcurl_load(void);
