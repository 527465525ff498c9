/* SPDX-License-Identifier: Apache-2.0 */
/* A manifest or an index as its very bytes, which its digest stands for. */
#pragma once

#include "image/blob.h"

/* Zeroed, it stands for none. */
struct document {
        char *text; /* with a NUL after it */
        struct blob blob;
        const char *media_type; /* static; set only for one that is to be written out */
};

void document_done(struct document *document);
#define _cleanup_document_ _cleanup_(document_done)

/* Each of these replaces what `document` held. The first takes over `text`, whatever the result. */
int document_adopt(struct document *document, char *text, size_t size, const char *media_type);
int document_copy(struct document *document, const struct document *from, const char *media_type);
int document_from_json(struct document *document, const json_t *json, const char *media_type);
int document_read(struct document *document, struct origin *origin, const struct blob *blob);

int document_parse(const struct document *document, json_t **ret);

/* Its digest, or an empty string for none. Valid to the end of the enclosing block. */
#define DOCUMENT_DIGEST(document) ((document)->text ? DIGEST_TEXT(&(document)->blob.digest) : "")
