/* SPDX-License-Identifier: Apache-2.0 */
#include "image/blob.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "base/error.h"
#include "base/text.h"
#include "image/bounds.h"

int blob_from_descriptor(const json_t *descriptor, enum blob_kind kind, struct blob *ret)
{
        struct blob blob = { .kind = kind, .has_digest = true, .size = BLOB_SIZE_UNKNOWN };
        const char *digest = json_member_text(descriptor, "digest");
        const json_t *size = json_member(descriptor, "size");

        if (!digest)
                return error_set(-EBADMSG, "a descriptor has no digest");
        if (text_after(digest, "sha512:"))
                return error_set(-EOPNOTSUPP, "only sha256 digests are supported, not \"%.20s...\"", digest);
        if (!digest_parse(digest, &blob.digest))
                return error_set(-EBADMSG, "\"%.200s\" is not a sha256 digest", digest);
        if (size && !json_is_integer(size))
                return error_set(-EBADMSG, "the size of %s is not a whole number", digest);

        /* Docker and skopeo write 0 and -1 for a size that they do not know. */
        if (sym_json_integer_value(size) > 0)
                blob.size = sym_json_integer_value(size);

        *ret = blob;
        return 0;
}

json_t *blob_to_descriptor(const struct blob *blob, const char *media_type)
{
        return sym_json_pack("{ss ss sI}", "mediaType", media_type, "digest", DIGEST_TEXT(&blob->digest),
                             "size", (json_int_t) blob->size);
}

char *blob_path_format(const struct digest *digest, char buffer[static BLOB_PATH_SIZE])
{
        hex_format(digest->bytes, sizeof(digest->bytes), stpcpy(buffer, BLOB_DIRECTORY));
        return buffer;
}

void blob_reader_freep(struct blob_reader **reader)
{
        if (*reader)
                (*reader)->free(*reader);
        *reader = NULL;
}

struct verifier {
        struct blob_reader reader;
        struct blob_reader *input;
        struct blob expected;
        struct hasher *hasher; /* NULL with no digest to check */
        struct digest found;
        uint64_t done;
        bool ended;
};

static int verifier_end(struct verifier *verifier)
{
        const struct blob *expected = &verifier->expected;
        int r;

        if (expected->size != BLOB_SIZE_UNKNOWN && verifier->done != expected->size)
                return error_set(-EBADMSG, "its size is %" PRIu64 " bytes, but should be %" PRIu64,
                                 verifier->done, expected->size);
        if (!verifier->hasher)
                return 0;

        if (!verifier->ended) {
                r = hasher_finish(verifier->hasher, &verifier->found);
                if (r < 0)
                        return r;
                verifier->ended = true;
        }

        if (!digest_equal(&verifier->found, &expected->digest))
                return error_set(-EBADMSG, "wrong digest: the content is %s", DIGEST_TEXT(&verifier->found));
        return 0;
}

static ssize_t verifier_read(struct source *source, void *buffer, size_t size)
{
        struct verifier *verifier = (struct verifier *) source;
        struct source *input = &verifier->input->source;
        ssize_t n = verifier->ended ? 0 : input->read(input, buffer, size);

        if (n <= 0)
                return n < 0 ? n : verifier_end(verifier);

        verifier->done += n;
        if (verifier->done > verifier->expected.size)
                return error_set(-EBADMSG, "its size is more than the %" PRIu64 " bytes that it should be",
                                 verifier->expected.size);
        if (verifier->hasher)
                hasher_update(verifier->hasher, buffer, n);
        return n;
}

static void verifier_free(struct blob_reader *reader)
{
        struct verifier *verifier = (struct verifier *) reader;

        blob_reader_freep(&verifier->input);
        hasher_freep(&verifier->hasher);
        free(verifier);
}

int blob_open(struct origin *origin, const struct blob *blob, struct blob_reader **ret)
{
        struct verifier *verifier = calloc(1, sizeof(*verifier));
        int r;

        if (!verifier)
                return error_oom();

        r = origin->open(origin, blob, &verifier->input);
        if (r >= 0 && blob->has_digest && !blob->digest_checked_later)
                r = hasher_new(&verifier->hasher);
        if (r < 0) {
                verifier_free(&verifier->reader);
                return r;
        }

        verifier->expected = *blob;
        verifier->reader = (struct blob_reader){
                .source.read = verifier_read,
                .size = MIN(blob->size, verifier->input->size),
                .free = verifier_free,
        };
        *ret = &verifier->reader;
        return 0;
}

static int too_large(size_t max_size)
{
        return error_set(-EFBIG, "it is larger than the limit of %zu MiB", max_size >> 20);
}

int source_read_whole(struct source *source, size_t max_size, struct observer *observer, char **ret,
                      size_t *ret_size)
{
        _cleanup_free_ char *data = NULL;
        size_t size = 0, room = 0;

        for (;;) {
                ssize_t n = observer_progress(observer, "resolve", "", 0, 0);

                if (n < 0)
                        return (int) n;

                if (size == room) {
                        char *grown;

                        room = MIN(MAX(2 * room, 16384), max_size + 1);
                        grown = realloc(data, room + 1);
                        if (!grown)
                                return error_oom();
                        data = grown;
                }

                n = source->read(source, data + size, room - size);
                if (n == 0)
                        break;
                if (n == -EAGAIN)
                        continue;
                if (n < 0)
                        return (int) n;

                size += n;
                if (size > max_size)
                        return too_large(max_size);
        }

        data[size] = '\0';
        *ret = TAKE_PTR(data);
        *ret_size = size;
        return 0;
}

int blob_read_whole(struct origin *origin, const struct blob *blob, char **ret, size_t *ret_size)
{
        _cleanup_(blob_reader_freep) struct blob_reader *reader = NULL;
        size_t max_size = blob->kind == BLOB_CONFIG ? CONFIG_SIZE_MAX : MANIFEST_SIZE_MAX;
        int r;

        if (blob->size != BLOB_SIZE_UNKNOWN && blob->size > max_size)
                return too_large(max_size);

        r = blob_open(origin, blob, &reader);
        if (r < 0)
                return r;

        return source_read_whole(&reader->source, max_size, origin->observer, ret, ret_size);
}

int blob_read_json(struct origin *origin, const struct blob *blob, json_t **ret)
{
        _cleanup_free_ char *text = NULL;
        size_t size = 0;
        int r;

        r = blob_read_whole(origin, blob, &text, &size);
        if (r < 0)
                return r;

        return json_parse(text, size, ret);
}
