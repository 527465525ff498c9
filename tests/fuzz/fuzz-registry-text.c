/* SPDX-License-Identifier: Apache-2.0 */
/* The text that users and registries send: names, platforms, challenges, logins, refusals and hints. */
#include <string.h>

#include "base/text.h"
#include "image/blob-hints.h"
#include "registry/challenge.h"
#include "registry/http-error.h"
#include "registry/login.h"
#include "registry/secret.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void try_name(const char *text)
{
        char full[REFERENCE_TEXT_SIZE];
        struct reference reference;

        /* A name's parts go into URLs as they are. */
        if (reference_parse(text, &reference) >= 0 &&
            (strpbrk(reference_format(&reference, full), "?#%\\ ") || strstr(full, "/.") ||
             !text_is_plain(full)))
                abort();
}

static void try_base64(const char *text)
{
        _cleanup_free_ char *encoded = NULL, *decoded = NULL;

        if (base64_encode(text, &encoded) < 0 || base64_decode(encoded, &decoded) < 0 ||
            strcmp(text, decoded) != 0)
                abort();
}

static void try_logins(const char *text)
{
        const struct login_query query = { "a.b", "c/d", NULL };
        _cleanup_(login_done) struct login login = { 0 };
        _cleanup_json_ json_t *auths = NULL;

        if (json_parse(text, strlen(text), &auths) >= 0)
                (void) login_from_auths(&query, auths, &login);
}

static void try_refusal(const char *text)
{
        const struct http_response response = {
                .url = (char[]){ "" }, .status = 401, .text = text, .text_size = strlen(text)
        };

        if (http_error_explain(&response, (const char *const[]){ "pw1" }, 1, true) >= 0 ||
            strstr(lamina_last_error(), "pw1"))
                abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
        _cleanup_free_ char *text = strndup((const char *) data, size);
        struct challenge challenge;
        struct platform platform;
        struct blob_hint hint;

        if (!text || challenge_parse(text, &challenge) < 0)
                return 0;
        challenge_done(&challenge);

        if (platform_parse(text, &platform) >= 0 && platform_fit(&platform, &platform) == 0)
                abort();

        try_name(text);
        try_base64(text);
        try_logins(text);
        try_refusal(text);
        (void) blob_hint_parse(text, &hint);
        return 0;
}
