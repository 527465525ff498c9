/* SPDX-License-Identifier: Apache-2.0 */
#include "image/document.h"

#include <string.h>

#include "base/error.h"

void document_done(struct document *document)
{
        free(document->text);
        *document = (struct document){ 0 };
}

int document_adopt(struct document *document, char *text, size_t size, const char *media_type)
{
        struct blob blob = { .kind = BLOB_MANIFEST, .has_digest = true, .size = size };
        int r = digest_compute(text, size, &blob.digest);

        if (r < 0) {
                free(text);
                return r;
        }

        free(document->text);
        *document = (struct document){ text, blob, media_type };
        return 0;
}

int document_copy(struct document *document, const struct document *from, const char *media_type)
{
        char *text = malloc(from->blob.size + 1);

        if (!text)
                return error_oom();

        free(document->text);
        *document =
                (struct document){ memcpy(text, from->text, from->blob.size + 1), from->blob, media_type };
        return 0;
}

int document_from_json(struct document *document, const json_t *json, const char *media_type)
{
        char *text = NULL;
        size_t size = 0;

        return json_format(json, &text, &size) ?: document_adopt(document, text, size, media_type);
}

int document_read(struct document *document, struct origin *origin, const struct blob *blob)
{
        char *text = NULL;
        size_t size = 0;

        return blob_read_whole(origin, blob, &text, &size) ?: document_adopt(document, text, size, NULL);
}

int document_parse(const struct document *document, json_t **ret)
{
        return json_parse(document->text, document->blob.size, ret);
}
