/* SPDX-License-Identifier: Apache-2.0 */
#include "registry/http-error.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/error.h"
#include "base/json.h"
#include "registry/proxy.h"
#include "registry/secret.h"

#define QUOTE_MAX 300

/* The server's own words, for free(), or NULL. */
static char *quote(const struct http_response *response)
{
        _cleanup_json_ json_t *body = NULL;
        const char *text = response->text ? response->text : "";
        const json_t *first;

        if (json_parse(text, response->text_size, &body) < 0) {
                size_t length = strcspn(text, "\r\n");

                /* A line of plain text is worth showing; a page is not. */
                return length < QUOTE_MAX && !strpbrk(text, "<{") ? strndup(text, length) : NULL;
        }

        first = sym_json_array_get(json_member(body, "errors"), 0);
        text = json_member_text(first, "message");
        if (!text || !*text)
                text = json_member_text(first, "code");
        if (!text)
                text = json_member_text(body, "details");
        if (!text)
                text = json_member_text(body, "error");
        return text ? strdup(text) : NULL;
}

static void mask(char *words, const struct http_response *response, const char *const *secrets,
                 size_t n_secrets)
{
        const char *query = strchr(response->url, '?');

        /* The query of a URL that we were referred to is its signature. */
        secret_mask(words, query && strlen(query) > 8 ? query + 1 : NULL);
        for (size_t i = 0; i < n_secrets; i++)
                secret_mask(words, secrets[i]);
}

int http_error_explain(const struct http_response *response, const char *const *secrets, size_t n_secrets,
                       bool logged_in)
{
        _cleanup_free_ char *words = quote(response);
        const char *meaning = "refuses the request", *advice = "";
        long status = response->status;
        int code = -EREMOTEIO;
        char wait[64];

        if (status == 401 || status == 403) {
                code = -EACCES;
                meaning = "denies access";
                advice = logged_in ? " (check the name, the password and the account's rights)"
                                   : " (check the name, or log in with `docker login` or --username)";
        } else if (status == 404) {
                code = -ENOENT;
                meaning = "has not found it";
        } else if (status == 407) {
                code = -EACCES;
                meaning = "is behind a proxy that denies access";
        } else if (status == 429) {
                meaning = "has had too many requests";
        } else if (status >= 500) {
                meaning = "keeps failing";
        }

        if (response->retry_after_sec > 0) {
                (void) snprintf(wait, sizeof(wait), " (try again in %" PRIu64 " s)",
                                response->retry_after_sec);
                advice = wait;
        }

        if (words)
                mask(words, response, secrets, n_secrets);
        code = error_set(code, "%s %s: status %ld%s%.*s%s", response->site.host, meaning, status,
                         words && *words ? ", " : "", QUOTE_MAX, words ? words : "", advice);
        return proxy_blame(&response->site, code);
}
