/* SPDX-License-Identifier: Apache-2.0 */
/* SHA-256 digests, and their "sha256:HEX" form. */
#pragma once

#include <lamina.h>
#include <stdbool.h>

#define DIGEST_PREFIX "sha256:"

struct digest {
        uint8_t bytes[32];
};

struct hasher;

int hasher_new(struct hasher **ret);
void hasher_update(struct hasher *hasher, const void *data, size_t size);
int hasher_finish(struct hasher *hasher, struct digest *ret); /* reports an earlier update's failure too */
void hasher_freep(struct hasher **hasher);

int digest_compute(const void *data, size_t size, struct digest *ret);

/* The ChainID of the layer `diff_id` on the layer `parent`, which is NULL for a base layer. */
int digest_chain(const struct digest *parent, const struct digest *diff_id, struct digest *ret);

bool digest_equal(const struct digest *a, const struct digest *b);
bool digest_parse(const char *text, struct digest *ret);
char *digest_format(const struct digest *digest, char buffer[static LAMINA_DIGEST_SIZE]);

/* The text, valid to the end of the enclosing block. */
#define DIGEST_TEXT(digest) digest_format((digest), (char[LAMINA_DIGEST_SIZE]){ 0 })

/* Writes 2 * `size` lower-case digits and a NUL. */
void hex_format(const void *data, size_t size, char *buffer);
