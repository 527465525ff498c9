/* SPDX-License-Identifier: Apache-2.0 */
#include "registry/curl.h"

#include "base/error.h"

static int symbols_load(void);
LIBRARY_LOADER(symbols_load, "libcurl.so.4", CURL_FUNCTIONS)

static CURLcode init_result;

/* Never undone: the program may use libcurl too. */
static void init(void)
{
        init_result = sym_curl_global_init(CURL_GLOBAL_DEFAULT);
}

int libcurl_load(void)
{
        static pthread_once_t once = PTHREAD_ONCE_INIT;
        int r;

        r = symbols_load();
        if (r < 0)
                return r;

        pthread_once(&once, init);
        if (init_result != CURLE_OK)
                return error_set(-EIO, "cannot start libcurl: %s", sym_curl_easy_strerror(init_result));
        return 0;
}
