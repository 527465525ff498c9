/* SPDX-License-Identifier: Apache-2.0 */
#include "base/digest.h"

#include <openssl/evp.h>
#include <string.h>

#include "base/error.h"
#include "base/library.h"
#include "base/text.h"

#define CRYPTO_FUNCTIONS(X)                                                                                  \
        X(EVP_MD_CTX_new)                                                                                    \
        X(EVP_MD_CTX_free)                                                                                   \
        X(EVP_sha256)                                                                                        \
        X(EVP_DigestInit_ex)                                                                                 \
        X(EVP_DigestUpdate)                                                                                  \
        X(EVP_DigestFinal_ex)

static int crypto_load(void);
LIBRARY_LOADER(crypto_load, "libcrypto.so.3", CRYPTO_FUNCTIONS)

struct hasher {
        EVP_MD_CTX *context;
        bool failed;
};

int hasher_new(struct hasher **ret)
{
        _cleanup_(hasher_freep) struct hasher *hasher = NULL;
        int r;

        r = crypto_load();
        if (r < 0)
                return r;

        hasher = calloc(1, sizeof(*hasher));
        if (!hasher)
                return error_oom();

        hasher->context = sym_EVP_MD_CTX_new();
        if (!hasher->context || !sym_EVP_DigestInit_ex(hasher->context, sym_EVP_sha256(), NULL)) {
                hasher_freep(&hasher);
                return error_set(-EIO, "libcrypto cannot start a SHA-256 digest");
        }

        *ret = TAKE_PTR(hasher);
        return 0;
}

void hasher_update(struct hasher *hasher, const void *data, size_t size)
{
        if (!sym_EVP_DigestUpdate(hasher->context, data, size))
                hasher->failed = true;
}

int hasher_finish(struct hasher *hasher, struct digest *ret)
{
        if (hasher->failed || !sym_EVP_DigestFinal_ex(hasher->context, ret->bytes, NULL))
                return error_set(-EIO, "libcrypto cannot compute a SHA-256 digest");
        return 0;
}

void hasher_freep(struct hasher **hasher)
{
        if (*hasher)
                sym_EVP_MD_CTX_free((*hasher)->context);
        free(*hasher);
        *hasher = NULL;
}

int digest_compute(const void *data, size_t size, struct digest *ret)
{
        struct hasher *hasher;
        int r;

        r = hasher_new(&hasher);
        if (r < 0)
                return r;

        hasher_update(hasher, data, size);
        r = hasher_finish(hasher, ret);
        hasher_freep(&hasher);
        return r;
}

int digest_chain(const struct digest *parent, const struct digest *diff_id, struct digest *ret)
{
        char text[2 * LAMINA_DIGEST_SIZE];

        if (!parent) {
                *ret = *diff_id;
                return 0;
        }

        digest_format(parent, text);
        text[LAMINA_DIGEST_SIZE - 1] = ' ';
        digest_format(diff_id, text + LAMINA_DIGEST_SIZE);
        return digest_compute(text, sizeof(text) - 1, ret);
}

bool digest_equal(const struct digest *a, const struct digest *b)
{
        return memcmp(a->bytes, b->bytes, sizeof(a->bytes)) == 0;
}

static unsigned hex_value(char digit)
{
        return digit <= '9' ? digit - '0' : digit - 'a' + 10;
}

bool digest_parse(const char *text, struct digest *ret)
{
        const char *hex = text_after(text, DIGEST_PREFIX);
        const size_t digits = 2 * sizeof(ret->bytes);

        if (!hex || strspn(hex, "0123456789abcdef") != digits || hex[digits] != '\0')
                return false;

        for (size_t i = 0; i < sizeof(ret->bytes); i++)
                ret->bytes[i] = hex_value(hex[2 * i]) << 4 | hex_value(hex[2 * i + 1]);
        return true;
}

void hex_format(const void *data, size_t size, char *buffer)
{
        static const char digits[] = "0123456789abcdef";

        for (const uint8_t *byte = data; size > 0; size--, byte++) {
                *buffer++ = digits[*byte >> 4];
                *buffer++ = digits[*byte & 15];
        }
        *buffer = '\0';
}

char *digest_format(const struct digest *digest, char buffer[static LAMINA_DIGEST_SIZE])
{
        hex_format(digest->bytes, sizeof(digest->bytes), stpcpy(buffer, DIGEST_PREFIX));
        return buffer;
}
