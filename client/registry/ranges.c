/* SPDX-License-Identifier: Apache-2.0 */
#include "registry/ranges.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "base/error.h"
#include "registry/retry.h"
#include "registry/secret.h"

#define RANGES_MAX 200 /* in one request: Apache's limit, and well within the usual 8 KiB of a header */

/* Ranges that are nearer than this are joined. A request of its own costs a round trip, a part only a header.
 */
#define PART_GAP 1024
#define REQUEST_GAP (128 << 10)

/* On a fast link to a distant server, more requests than this would take longer than the whole blob. */
#define REQUESTS_MAX(blob_size) (64 + ((blob_size) >> 21))

struct ranged_blob {
        char name[LAMINA_DIGEST_SIZE];
        uint64_t size;
        _Atomic uint64_t received;

        pthread_mutex_t mutex;     /* guards these two */
        struct endpoint *endpoint; /* the one that answered last */
        char *location;            /* where it redirected to, or NULL */
};

struct range_reader {
        struct blob_reader reader;
        struct ranged_blob *blob;
        struct endpoint *endpoint;
        uint64_t failures; /* since the last new byte */
        uint64_t request_gap;

        struct http_response *response; /* NULL between requests */
        size_t n_asked;
        uint64_t asked_from, asked_end;
        bool multipart;
        struct part_header header;
        struct byte_range part; /* what is left of the one that the response is in */

        uint64_t position; /* in the blob, of the next byte to give */
        size_t next, n_ranges;
        struct byte_range ranges[];
};

int ranged_blob_new(struct endpoint *endpoints, const struct blob *blob, struct ranged_blob **ret)
{
        struct ranged_blob *ranged = malloc(sizeof(*ranged));

        if (!ranged)
                return error_oom();

        *ranged = (struct ranged_blob){ .size = blob->size,
                                        .mutex = PTHREAD_MUTEX_INITIALIZER,
                                        .endpoint = endpoints };
        digest_format(&blob->digest, ranged->name);
        *ret = ranged;
        return 0;
}

void ranged_blob_freep(struct ranged_blob **blob)
{
        if (*blob)
                secret_freep(&(*blob)->location);
        free(TAKE_PTR(*blob));
}

uint64_t ranged_blob_received(const struct ranged_blob *blob)
{
        return blob->received;
}

static int remember(struct ranged_blob *blob, struct endpoint *endpoint, const char *location)
{
        LOCKED(&blob->mutex);

        blob->endpoint = endpoint;
        return string_replace(&blob->location, location);
}

static int recall(struct ranged_blob *blob, const struct endpoint *endpoint, char **location)
{
        LOCKED(&blob->mutex);

        return string_replace(location, blob->endpoint == endpoint ? blob->location : NULL);
}

static int ask(const struct range_reader *reader, const char *range, struct http_response **ret)
{
        struct http_request request = { .method = "GET", .range = range, .stream = true, .once = true };
        _cleanup_secret_ char *location = NULL;
        _cleanup_free_ char *url = NULL;
        int r;

        r = recall(reader->blob, reader->endpoint, &location);
        if (r < 0)
                return r;

        /* Going straight to a CDN halves the round trips, until the signature in its URL expires. */
        if (location) {
                request.url = location;
                r = endpoint_send(reader->endpoint, &request, ret);
                if (r == -ECANCELED || (r >= 0 && http_succeeded(*ret)))
                        return r;
                http_response_freep(ret);
        }

        r = endpoint_url(reader->endpoint, "blobs", reader->blob->name, &url);
        if (r < 0)
                return r;

        request.url = url;
        request.once = false;
        request.patience = PATIENCE_CACHE;
        r = endpoint_send(reader->endpoint, &request, ret);
        if (r < 0)
                return r;

        return remember(reader->blob, reader->endpoint,
                        http_succeeded(*ret) && strcmp((*ret)->url, url) != 0 ? (*ret)->url : NULL);
}

/* What a server may do with a Range header that it does not like. Ranges of an encoding are of no use. */
static bool refuses_ranges(const struct http_response *response)
{
        const char *encoding = response->headers[HTTP_CONTENT_ENCODING];
        const long status = response->status;

        if (status == 206)
                return encoding && strcasecmp(encoding, "identity") != 0;
        return http_succeeded(response) || status == 400 || status == 413 || status == 416 || status == 431 ||
               status == 501;
}

static int request(struct range_reader *reader)
{
        const bool single = atomic_load(&reader->endpoint->one_range);
        _cleanup_(buffer_free) struct buffer range = { 0 };
        const struct http_response *response;
        const char *type;
        int r;

        reader->asked_from = reader->position;
        reader->n_asked = byte_ranges_format(reader->ranges + reader->next, reader->n_ranges - reader->next,
                                             reader->position, single ? reader->request_gap : PART_GAP,
                                             single ? 1 : RANGES_MAX, &range, &reader->asked_end);
        r = range.failed ? error_oom() : ask(reader, range.data, &reader->response);
        if (r < 0)
                return r;

        response = reader->response;
        if (refuses_ranges(response))
                return error_set(-EOPNOTSUPP, "%s does not serve ranges of it", response->site.host);
        if (!http_succeeded(response))
                return auth_explain(&reader->endpoint->auth, response);

        type = response->headers[HTTP_CONTENT_TYPE];
        reader->multipart = type && strcasestr(type, "multipart/byteranges");
        reader->header = (struct part_header){ 0 };
        reader->part = (struct byte_range){ 0 };
        if (reader->multipart)
                return 0;

        r = byte_range_parse(response->headers[HTTP_CONTENT_RANGE], reader->blob->size, &reader->part);
        if (r >= 0 && reader->n_asked > 1 && reader->part.end < reader->asked_end)
                atomic_store(&reader->endpoint->one_range, true);
        return r;
}

/* A connection can be used again only if its answer was read to the end, such as a last boundary. */
static void end_response(struct range_reader *reader)
{
        struct source *body = reader->response ? &reader->response->source : NULL;
        char rest[256];
        KEEP_ERROR();

        for (unsigned i = 0; body && reader->position >= reader->asked_end && i < 3; i++) {
                const ssize_t n = body->read(body, rest, sizeof(rest));

                if (n <= 0 && n != -EAGAIN)
                        break;
        }
        http_response_freep(&reader->response);
}

/* Returns 1 in a part that does not start after the byte that we want, or 0 if the answer has no more. */
static int find_part(struct range_reader *reader)
{
        const uint64_t last_end = reader->part.end;
        const bool is_new = reader->part.start == last_end;
        int r = 1;

        if (is_new)
                r = reader->multipart ? part_header_read(&reader->header, &reader->response->source,
                                                         reader->blob->size, &reader->part)
                                      : 0;
        if (r > 0 && (reader->part.start > reader->position || (is_new && reader->part.start < last_end)))
                return error_set(-EPROTO, "%s sends another range than the one from byte %" PRIu64,
                                 reader->response->site.host, reader->position);
        return r;
}

static void advance(struct range_reader *reader, size_t size)
{
        reader->failures = 0;
        reader->position += size;
        if (reader->position < reader->ranges[reader->next].end)
                return;

        if (++reader->next < reader->n_ranges)
                reader->position = reader->ranges[reader->next].start;
}

/* Returns 0 for a step that has brought nothing that is wanted. */
static ssize_t receive(struct range_reader *reader, void *buffer, size_t size)
{
        struct http_response *response = reader->response;
        char gap[16 << 10];
        bool wanted;
        ssize_t n;

        n = reader->position < reader->asked_end ? find_part(reader) : 0;
        if (n < 0)
                return n;
        if (n == 0 && reader->position == reader->asked_from)
                return error_set(-EPROTO, "%s does not send the range from byte %" PRIu64,
                                 response->site.host, reader->position);
        if (n == 0) {
                end_response(reader);
                return 0;
        }

        wanted = reader->part.start == reader->position;
        size = wanted ? MIN(size, reader->ranges[reader->next].end - reader->position)
                      : MIN(sizeof(gap), reader->position - reader->part.start);
        n = response->source.read(&response->source, wanted ? buffer : gap,
                                  MIN(size, reader->part.end - reader->part.start));
        if (n == 0)
                return error_set(-ECONNRESET, "the connection to %s was cut at byte %" PRIu64,
                                 response->site.host, reader->part.start);
        if (n < 0)
                return n;

        reader->part.start += n;
        reader->blob->received += n;
        reader->endpoint->client.observer->downloaded += n;
        if (!wanted)
                return 0;

        advance(reader, n);
        return n;
}

/* Returns 0 if there is something left to try. A request has already been repeated where that may help. */
static int recover(struct range_reader *reader, int cause, bool in_body)
{
        struct endpoint *endpoint = reader->endpoint;
        int r;

        http_response_freep(&reader->response);
        if ((cause == -EOPNOTSUPP || cause == -EPROTO) && reader->n_asked > 1) {
                atomic_store(&endpoint->one_range, true);
                return 0;
        }

        /* A mirror without ranges is still the place to get the whole blob. */
        if (cause == -EOPNOTSUPP)
                return cause;

        r = in_body && http_may_pass(&endpoint->client, cause, NULL)
                    ? http_back_off(&endpoint->client, &reader->failures, NULL, NULL)
                    : 0;
        if (r != 0)
                return MIN(r, 0);

        reader->failures = 0;
        return endpoint_fall_back(&reader->endpoint, cause);
}

static ssize_t ranges_read(struct source *source, void *buffer, size_t size)
{
        struct range_reader *reader = (struct range_reader *) source;

        for (unsigned steps = 0; reader->next < reader->n_ranges; steps++) {
                const bool in_body = reader->response;
                ssize_t n;

                if (steps == 8)
                        return -EAGAIN;

                while (!in_body && atomic_load(&reader->endpoint->given_up))
                        reader->endpoint = reader->endpoint->next;

                n = in_body ? receive(reader, buffer, size) : request(reader);
                if (n < 0 && n != -EAGAIN)
                        n = recover(reader, (int) n, in_body);
                if (n != 0)
                        return n;
        }
        return 0;
}

static void ranges_free(struct blob_reader *reader)
{
        end_response((struct range_reader *) reader);
        free(reader);
}

static uint64_t choose_request_gap(const struct byte_range *ranges, size_t n_ranges, uint64_t blob_size)
{
        for (uint64_t gap = REQUEST_GAP;; gap *= 2) {
                uint64_t n_requests = 1;

                for (size_t i = 1; i < n_ranges; i++)
                        n_requests += ranges[i].start - ranges[i - 1].end > gap;
                if (n_requests <= REQUESTS_MAX(blob_size))
                        return gap;
        }
}

int ranged_blob_open(struct ranged_blob *blob, const struct byte_range *ranges, size_t n_ranges,
                     struct blob_reader **ret)
{
        struct range_reader *reader = calloc(1, sizeof(*reader) + n_ranges * sizeof(*ranges));
        LOCKED(&blob->mutex);

        if (!reader)
                return error_oom();

        reader->reader = (struct blob_reader){ .source.read = ranges_read, .free = ranges_free };
        reader->blob = blob;
        reader->endpoint = blob->endpoint;
        reader->position = n_ranges > 0 ? ranges[0].start : 0;
        reader->n_ranges = n_ranges;
        reader->request_gap = choose_request_gap(ranges, n_ranges, blob->size);
        for (size_t i = 0; i < n_ranges; i++) {
                reader->ranges[i] = ranges[i];
                reader->reader.size += ranges[i].end - ranges[i].start;
        }

        *ret = &reader->reader;
        return 0;
}
