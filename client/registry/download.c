/* SPDX-License-Identifier: Apache-2.0 */
#include "registry/download.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "base/decimal.h"
#include "base/error.h"
#include "base/text.h"
#include "registry/retry.h"

struct download {
        struct blob_reader reader;
        struct endpoint *endpoint; /* the one in use; those that follow are left to try */
        enum blob_kind kind;
        char name[REFERENCE_TAG_MAX + 1];

        struct http_response *response; /* NULL after a cut */
        uint64_t offset;                /* handed to the reader so far */
        uint64_t skip;                  /* what the response repeats of that */
        uint64_t failures;              /* since the last new byte */
};

/* A server may ignore a range, or start before it. */
static int find_start(const struct http_response *response, uint64_t wanted, uint64_t *ret)
{
        const char *range = response->headers[HTTP_CONTENT_RANGE];
        const char *digits = range ? text_after(range, "bytes ") : NULL;
        uint64_t start = 0;

        if (response->status == 206 && (!decimal_read(digits, '-', &start) || start > wanted))
                return error_set(-EPROTO, "%s sends another range than the one from byte %" PRIu64,
                                 response->site.host, wanted);

        *ret = start;
        return 0;
}

static int ask(const struct download *download, const char *method, struct http_response **ret)
{
        bool manifest = download->kind == BLOB_MANIFEST;
        _cleanup_free_ char *url = NULL;
        int r;

        r = endpoint_url(download->endpoint, manifest ? "manifests" : "blobs", download->name, &url);
        if (r < 0)
                return r;

        return endpoint_send(
                download->endpoint,
                &(struct http_request){
                        .method = method,
                        .url = url,
                        .accept = manifest ? MANIFEST_TYPES : NULL,
                        .offset = download->offset,
                        .size = download->reader.size == BLOB_SIZE_UNKNOWN ? 0 : download->reader.size,
                        .patience = PATIENCE_CACHE,
                        .stream = strcmp(method, "GET") == 0,
                },
                ret);
}

static int request(struct download *download)
{
        _cleanup_response_ struct http_response *response = NULL;
        uint64_t start = 0;
        int r;

        r = ask(download, "GET", &response);
        if (r < 0)
                return r;
        if (!http_succeeded(response))
                return auth_explain(&download->endpoint->auth, response);

        r = find_start(response, download->offset, &start);
        if (r < 0)
                return r;

        download->skip = download->offset - start;
        download->response = TAKE_PTR(response);
        return 0;
}

static int fall_back(struct download *download, int result)
{
        download->failures = 0;
        return endpoint_fall_back(&download->endpoint, result);
}

static int connect_to_any(struct download *download)
{
        int r = 0;

        while (r >= 0 && !download->response) {
                r = atomic_load(&download->endpoint->given_up) ? -ENOENT : request(download);
                if (r < 0)
                        r = fall_back(download, r);
        }
        return r;
}

static int resume(struct download *download, int cause)
{
        struct http_client *client = &download->endpoint->client;
        int r = 0;

        http_response_freep(&download->response);
        if (http_may_pass(client, cause, NULL))
                r = http_back_off(client, &download->failures, NULL, NULL);
        if (r == 0)
                r = fall_back(download, cause);
        return r < 0 ? r : connect_to_any(download);
}

static ssize_t download_read(struct source *source, void *buffer, size_t size)
{
        struct download *download = (struct download *) source;
        struct http_response *response = download->response;
        ssize_t n;

        if (!response)
                return error_set(-ECONNRESET, "the download has failed");

        n = response->source.read(&response->source, buffer,
                                  download->skip > 0 ? MIN(size, download->skip) : size);

        /*
         * Only we can tell that an answer is short if it has no length, or is a part by the server's
         * choice.
         */
        if (n == 0 && download->reader.size != BLOB_SIZE_UNKNOWN &&
            download->offset < download->reader.size &&
            (response->content_length < 0 || response->status == 206))
                n = error_set(-ECONNRESET, "the connection to %s was cut at byte %" PRIu64,
                              response->site.host, download->offset);

        /* There is no range left to ask for. */
        if ((n == -ECONNRESET || n == -ETIMEDOUT) && download->offset == download->reader.size)
                return 0;

        if (n < 0 && n != -EAGAIN) {
                int r = resume(download, (int) n);

                return r < 0 ? r : -EAGAIN;
        }
        if (n > 0 && download->kind == BLOB_LAYER)
                download->endpoint->client.observer->downloaded += n;
        if (n > 0 && download->skip > 0) {
                download->skip -= n;
                return -EAGAIN;
        }
        if (n > 0) {
                download->offset += n;
                download->failures = 0;
        }
        return n;
}

static void download_free(struct blob_reader *reader)
{
        http_response_freep(&((struct download *) reader)->response);
        free(reader);
}

int download_open(struct endpoint *endpoints, const char *name, struct blob *blob, struct blob_reader **ret)
{
        struct download *download = calloc(1, sizeof(*download));
        const char *stated;
        int r;

        if (!download)
                return error_oom();

        download->reader = (struct blob_reader){ .source.read = download_read,
                                                 .size = blob->size,
                                                 .free = download_free };
        download->endpoint = endpoints;
        download->kind = blob->kind;
        text_copy(download->name, sizeof(download->name), name);

        r = connect_to_any(download);
        if (r < 0) {
                download_free(&download->reader);
                return r;
        }

        stated = download->response->headers[HTTP_CONTENT_DIGEST];
        if (!blob->has_digest && stated)
                blob->has_digest = digest_parse(stated, &blob->digest);

        *ret = &download->reader;
        return 0;
}

int download_ask_digest(struct endpoint *endpoints, const char *tag, struct digest *ret)
{
        struct download download = { .endpoint = endpoints, .kind = BLOB_MANIFEST };
        bool mirror_lacks = false;

        text_copy(download.name, sizeof(download.name), tag);
        for (;;) {
                _cleanup_response_ struct http_response *response = NULL;
                struct endpoint *endpoint = download.endpoint;
                int r = ask(&download, "HEAD", &response);
                const char *stated = r >= 0 ? response->headers[HTTP_CONTENT_DIGEST] : NULL;

                if (r >= 0 && http_succeeded(response))
                        return stated && digest_parse(stated, ret);

                /* A GET tells whether a refusal is only of HEAD, and has a body that says why. */
                if (r >= 0 && response->status == 404 && endpoint->next)
                        mirror_lacks = true;
                else if (r >= 0 && !http_may_pass(&endpoint->client, r, response))
                        return 0;

                /* A cache may know a tag only once it has had a GET for it. */
                r = fall_back(&download, r < 0 ? r : auth_explain(&endpoint->auth, response));
                if (r < 0)
                        return mirror_lacks && r != -ECANCELED ? 0 : r;
        }
}
