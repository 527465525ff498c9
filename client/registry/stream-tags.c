/* SPDX-License-Identifier: Apache-2.0 */
/* A stream may end long after it asked what its tag names. It must not undo what has happened since. */
#include <string.h>
#include <sys/param.h>

#include "core/resolve.h"
#include "registry/download.h"
#include "registry/streaming.h"

static bool is_still_current(const lamina_stream *stream)
{
        const struct reference *reference = &stream->setup.reference;
        const struct manifest *image = stream->image;
        const struct document *root = image->index.text ? &image->index : &image->original;
        struct digest digest;

        return !reference->has_digest &&
               download_ask_digest(stream->puller.endpoints, reference->tag, &digest) > 0 &&
               digest_equal(&digest, &root->blob.digest);
}

static bool is_overtaken(const lamina_stream *stream, const char *name)
{
        const lamina_store *store = stream->puller.store;
        struct resolved found;
        struct entry tag, image;

        if (resolve(store, name, &found) < 0 || found.tag == 0 || entry_peek(store, found.tag, &tag) < 0 ||
            MAX(tag.record.created_usec, tag.record.updated_usec) < stream->opened_usec ||
            entry_peek(store, found.image, &image) < 0 || strcmp(image.record.name, stream->digest) == 0)
                return false;

        /* A pull that ended after we began may have begun before us, so only the registry knows the newer. */
        return !(image.record.flags & RECORD_IN_REGISTRY) || !is_still_current(stream);
}

void stream_drop_overtaken_tags(lamina_stream *stream)
{
        struct manifest *image = stream->image;
        size_t n = 0;
        KEEP_ERROR();

        for (size_t i = 0; i < image->n_tags; i++) {
                char *name = TAKE_PTR(image->tags[i]);

                if (is_overtaken(stream, name))
                        free(name);
                else
                        image->tags[n++] = name;
        }
        image->n_tags = n;
}
