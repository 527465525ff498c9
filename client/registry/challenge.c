/* SPDX-License-Identifier: Apache-2.0 */
#include "registry/challenge.h"

#include <stdbool.h>
#include <string.h>

#include "base/error.h"
#include "registry/secret.h"

#define BLANK " \t"

void challenge_done(struct challenge *challenge)
{
        free(challenge->realm);
        free(challenge->service);
        free(challenge->scope);
        *challenge = (struct challenge){ 0 };
}

static bool is_word(const char *text, size_t length, const char *word)
{
        return strlen(word) == length && strncasecmp(text, word, length) == 0;
}

/* Copies a bare or quoted value, and returns what follows it. */
static const char *read_value(const char *text, char *value)
{
        if (*text != '"') {
                size_t length = strcspn(text, BLANK ",");

                *(char *) mempcpy(value, text, length) = '\0';
                return text + length;
        }

        for (text++; *text && *text != '"'; text++) {
                if (text[0] == '\\' && text[1])
                        text++;
                *value++ = *text;
        }
        *value = '\0';
        return *text ? text + 1 : text;
}

static int set_parameter(struct challenge *challenge, const char *name, size_t length, const char *value)
{
        if (is_word(name, length, "realm"))
                return string_replace(&challenge->realm, value);
        if (is_word(name, length, "service"))
                return string_replace(&challenge->service, value);
        if (is_word(name, length, "scope"))
                return string_replace(&challenge->scope, value);
        return 0;
}

int challenge_parse(const char *header, struct challenge *ret)
{
        const char *text = header ? header : "";
        _cleanup_free_ char *value = malloc(strlen(text) + 1);
        struct challenge challenge = { 0 };

        if (!value)
                return error_oom();

        /* Commas part both challenges and parameters. A word that no "=" follows starts a challenge. */
        while (*(text += strspn(text, BLANK ","))) {
                const char *word = text;
                size_t length = strcspn(word, BLANK ",=");

                text += length;
                text += strspn(text, BLANK);
                if (*text == '=') {
                        text = read_value(text + 1 + strspn(text + 1, BLANK), value);
                        if (challenge.scheme == CHALLENGE_BEARER &&
                            set_parameter(&challenge, word, length, value) < 0) {
                                challenge_done(&challenge);
                                return -ENOMEM;
                        }
                } else if (challenge.scheme == CHALLENGE_BEARER)
                        break;
                else if (is_word(word, length, "bearer"))
                        challenge.scheme = CHALLENGE_BEARER;
                else if (is_word(word, length, "basic"))
                        challenge.scheme = CHALLENGE_BASIC;
        }

        *ret = challenge;
        return 0;
}
