/* SPDX-License-Identifier: Apache-2.0 */
#include "registry/url.h"

#include <stdio.h>
#include <string.h>

#include "base/error.h"
#include "registry/curl.h"
#include "registry/secret.h"

static void parsed_freep(CURLU **parsed)
{
        sym_curl_url_cleanup(*parsed);
}

static void part_freep(char **part)
{
        sym_curl_free(*part);
}

int url_site(const char *url, struct site *ret)
{
        _cleanup_(part_freep) char *scheme = NULL, *host = NULL, *port = NULL;
        _cleanup_(parsed_freep) CURLU *parsed = sym_curl_url();

        if (!parsed)
                return error_oom();
        if (sym_curl_url_set(parsed, CURLUPART_URL, url, 0) != CURLUE_OK ||
            sym_curl_url_get(parsed, CURLUPART_SCHEME, &scheme, 0) != CURLUE_OK ||
            sym_curl_url_get(parsed, CURLUPART_HOST, &host, 0) != CURLUE_OK ||
            strlen(host) > SITE_TEXT_SIZE - sizeof(":65535") ||
            (strcmp(scheme, "http") != 0 && strcmp(scheme, "https") != 0))
                return error_set(-EINVAL, "not a valid http or https URL");

        (void) sym_curl_url_get(parsed, CURLUPART_PORT, &port, CURLU_NO_DEFAULT_PORT);
        ret->secure = strcmp(scheme, "https") == 0;
        (void) snprintf(ret->host, sizeof(ret->host), "%s%s%s", host, port ? ":" : "", port ? port : "");
        return 0;
}

bool site_equal(const struct site *a, const struct site *b)
{
        return a->secure == b->secure && strcasecmp(a->host, b->host) == 0;
}

int url_resolve(const char *base, const char *location, char **ret)
{
        _cleanup_(parsed_freep) CURLU *parsed = sym_curl_url();
        _cleanup_(part_freep) char *url = NULL;
        struct site from, to;

        if (!parsed)
                return error_oom();
        if (!location || sym_curl_url_set(parsed, CURLUPART_URL, base, 0) != CURLUE_OK ||
            sym_curl_url_set(parsed, CURLUPART_URL, location, 0) != CURLUE_OK ||
            sym_curl_url_set(parsed, CURLUPART_FRAGMENT, NULL, 0) != CURLUE_OK ||
            sym_curl_url_get(parsed, CURLUPART_URL, &url, 0) != CURLUE_OK)
                return error_set(-EPROTO, "the answer has no valid Location header");

        /* A registry behind a proxy that ends TLS may not know that it has any. */
        if (url_site(base, &from) >= 0 && url_site(url, &to) >= 0 && from.secure && !to.secure &&
            strcasecmp(from.host, to.host) == 0)
                return string_format(ret, "https%s", url + strlen("http"));
        return string_format(ret, "%s", url);
}

static int append(char **text, const char *separator, const char *key, const char *value)
{
        _cleanup_(part_freep) char *escaped = sym_curl_easy_escape(NULL, value, 0);
        char *longer = NULL;
        int r;

        if (!escaped)
                return error_oom();

        r = string_format(&longer, "%s%s%s=%s", *text ? *text : "", separator, key, escaped);
        if (r < 0)
                return r;

        secret_freep(text);
        *text = longer;
        return 0;
}

int url_add_query(char **url, const char *key, const char *value)
{
        return append(url, strchr(*url, '?') ? "&" : "?", key, value);
}

int form_add(char **form, const char *key, const char *value)
{
        return append(form, *form ? "&" : "", key, value);
}
