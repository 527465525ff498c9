/* SPDX-License-Identifier: Apache-2.0 */
#include "registry/http.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <time.h>

#include "base/error.h"
#include "base/io.h"
#include "base/text.h"
#include "registry/http-pool.h"
#include "registry/proxy.h"
#include "registry/secret.h"

#define TEXT_SIZE_MAX (1 << 20)
#define POLL_MSEC 100

struct exchange {
        struct http_response response;
        struct http_client *client;
        struct http_connection *connection;
        struct curl_slist *request_headers;
        struct http_request request; /* its strings are gone once http_exchange() has returned */
        uint64_t sent;

        /* libcurl delivers as much as it likes. What the reader's buffer cannot take waits in `pending`. */
        char *target;
        size_t target_size, target_used;
        char *pending;
        size_t pending_start, pending_end, pending_room;

        uint64_t silent_usec; /* spent waiting since the last byte, so that a slow reader causes no timeout */
        char **open_header;   /* the one that a folded line would go on with */
        bool has_headers, has_body, warned, ended;
        CURLcode result;
};

static const char *const header_names[HTTP_HEADER_COUNT] = {
        [HTTP_LOCATION] = "location:",           [HTTP_AUTHENTICATE] = "www-authenticate:",
        [HTTP_CONTENT_RANGE] = "content-range:", [HTTP_CONTENT_DIGEST] = "docker-content-digest:",
        [HTTP_CONTENT_TYPE] = "content-type:",   [HTTP_CONTENT_ENCODING] = "content-encoding:",
};

uint64_t http_now_usec(void)
{
        struct timespec now;

        clock_gettime(CLOCK_BOOTTIME, &now);
        return now.tv_sec * USEC_PER_SEC + now.tv_nsec / 1000;
}

/* With a separator, adds to the value so far. */
static int keep_header(char **header, const char *value, size_t size, const char *separator)
{
        const char *earlier = separator ? *header : NULL;
        char *joined = NULL;
        int r;

        while (size > 0 && strchr(" \t\r\n", value[size - 1]))
                size--;
        for (; size > 0 && strchr(" \t", *value); size--)
                value++;
        if (earlier && strlen(earlier) > CURL_MAX_HTTP_HEADER)
                return 0;

        r = string_format(&joined, "%s%s%.*s", earlier ? earlier : "", earlier ? separator : "", (int) size,
                          value);
        if (r < 0)
                return r;

        free(*header);
        *header = joined;
        return 0;
}

static void end_headers(struct exchange *exchange)
{
        struct http_response *response = &exchange->response;
        CURL *easy = exchange->connection->easy;
        curl_off_t length = -1, retry_after = 0;

        (void) sym_curl_easy_getinfo(easy, CURLINFO_RESPONSE_CODE, &response->status);
        (void) sym_curl_easy_getinfo(easy, CURLINFO_CONTENT_LENGTH_DOWNLOAD_T, &length);
        (void) sym_curl_easy_getinfo(easy, CURLINFO_RETRY_AFTER, &retry_after);
        response->content_length = exchange->request.decode ? -1 : length;
        response->retry_after_sec = MAX(retry_after, 0);
}

static void forget_headers(struct http_response *response)
{
        for (size_t i = 0; i < HTTP_HEADER_COUNT; i++)
                free(TAKE_PTR(response->headers[i]));
}

static size_t on_header(char *line, size_t one, size_t size, void *userdata)
{
        struct exchange *exchange = userdata;
        long status = 0;

        (void) one;
        exchange->silent_usec = 0;
        if (size > 0 && (line[0] == ' ' || line[0] == '\t'))
                return !exchange->open_header || keep_header(exchange->open_header, line, size, " ") >= 0
                               ? size
                               : 0;

        exchange->open_header = NULL;
        if (size <= 2 && (line[0] == '\r' || line[0] == '\n')) {
                (void) sym_curl_easy_getinfo(exchange->connection->easy, CURLINFO_RESPONSE_CODE, &status);
                exchange->has_headers = status >= 200;
                if (!exchange->has_headers)
                        forget_headers(&exchange->response);
        }

        for (size_t i = 0; i < HTTP_HEADER_COUNT; i++) {
                size_t n = strlen(header_names[i]);

                if (size < n || strncasecmp(line, header_names[i], n) != 0)
                        continue;

                exchange->open_header = &exchange->response.headers[i];
                if (keep_header(exchange->open_header, line + n, size - n,
                                i == HTTP_AUTHENTICATE ? ", " : NULL) < 0)
                        return 0;
        }
        return size;
}

static int pending_append(struct exchange *exchange, const char *data, size_t size)
{
        if (exchange->pending_end + size >= exchange->pending_room) {
                size_t room = 2 * (exchange->pending_end + size) + 1;
                char *grown = realloc(exchange->pending, room);

                if (!grown)
                        return error_oom();
                exchange->pending = grown;
                exchange->pending_room = room;
        }

        memcpy(exchange->pending + exchange->pending_end, data, size);
        exchange->pending_end += size;
        exchange->pending[exchange->pending_end] = '\0';
        return 0;
}

static size_t on_data(char *data, size_t one, size_t size, void *userdata)
{
        struct exchange *exchange = userdata;
        size_t direct = MIN(size, exchange->target_size - exchange->target_used);

        (void) one;
        exchange->silent_usec = 0;
        exchange->has_body = true;
        if (direct > 0)
                memcpy(exchange->target + exchange->target_used, data, direct);
        exchange->target_used += direct;
        return direct == size || pending_append(exchange, data + direct, size - direct) >= 0 ? size : 0;
}

static size_t on_send(char *buffer, size_t one, size_t room, void *userdata)
{
        struct exchange *exchange = userdata;
        const struct http_request *request = &exchange->request;
        size_t size = exchange->has_headers ? 0 : MIN(room, request->body_size - exchange->sent);

        (void) one;
        if (size > 0 && request->body)
                memcpy(buffer, (const char *) request->body + exchange->sent, size);
        else if (size > 0 && pread_all(request->body_fd, buffer, size, exchange->sent) != (ssize_t) size)
                return CURL_READFUNC_ABORT;

        exchange->sent += size;
        exchange->silent_usec = 0;
        return size;
}

/* Whether the server has the whole request, and may be at work on it. */
static bool is_servers_turn(const struct exchange *exchange)
{
        curl_off_t started_usec = 0;

        (void) sym_curl_easy_getinfo(exchange->connection->easy, CURLINFO_PRETRANSFER_TIME_T, &started_usec);
        return started_usec > 0 && exchange->sent == exchange->request.body_size && !exchange->has_body;
}

static int check_silence(struct exchange *exchange)
{
        const uint64_t timeout_usec = exchange->client->timeout_usec;
        const char *host = exchange->response.site.host;
        unsigned patience;

        if (exchange->silent_usec <= timeout_usec)
                return 0;

        patience =
                exchange->request.patience > 0 && is_servers_turn(exchange) ? exchange->request.patience : 1;
        if (exchange->silent_usec / patience >= timeout_usec)
                return error_set(-ETIMEDOUT, "%s has been silent for %g s", host,
                                 (double) timeout_usec * patience / USEC_PER_SEC);

        if (!exchange->warned)
                observer_warn(exchange->client->observer, "%s is slow to answer; waiting for up to %g s",
                              host, (double) timeout_usec * patience / USEC_PER_SEC);
        exchange->warned = true;
        return 0;
}

/* Lets libcurl work once, and waits only if that brought nothing. */
static int advance(struct exchange *exchange)
{
        CURLM *multi = exchange->connection->multi;
        size_t before = exchange->target_used + exchange->pending_end;
        bool had_headers = exchange->has_headers;
        const CURLMsg *message;
        uint64_t start;
        int count, r;

        if (sym_curl_multi_perform(multi, &count) != CURLM_OK)
                return error_set(-EIO, "libcurl cannot go on with a transfer");

        message = sym_curl_multi_info_read(multi, &count);
        if (message && message->msg == CURLMSG_DONE) {
                exchange->ended = true;
                exchange->result = message->data.result;
        }
        if (exchange->ended || exchange->has_headers != had_headers ||
            exchange->target_used + exchange->pending_end != before)
                return 0;

        r = check_silence(exchange);
        if (r < 0)
                return r;

        start = http_now_usec();
        if (sym_curl_multi_poll(multi, NULL, 0, POLL_MSEC, NULL) != CURLM_OK)
                return error_set(-EIO, "libcurl cannot wait for a transfer");
        exchange->silent_usec += MIN(http_now_usec() - start, USEC_PER_SEC); /* we may have been stopped */
        return 0;
}

static int outcome(const struct exchange *exchange)
{
        if (exchange->result == CURLE_OK)
                return 0;
        return http_pool_error(exchange->connection, &exchange->response.site, exchange->result);
}

static ssize_t body_read(struct source *source, void *buffer, size_t size)
{
        struct exchange *exchange = (struct exchange *) source;
        size_t n = MIN(size, exchange->pending_end - exchange->pending_start);
        int r = 0;

        if (n > 0) {
                memcpy(buffer, exchange->pending + exchange->pending_start, n);
                exchange->pending_start += n;
                return (ssize_t) n;
        }
        if (exchange->ended) {
                r = outcome(exchange);
                return r < 0 ? proxy_blame(&exchange->response.site, r) : 0;
        }

        exchange->pending_start = exchange->pending_end = 0;
        exchange->target = buffer;
        exchange->target_size = size;
        r = advance(exchange);

        n = exchange->target_used;
        exchange->target_size = exchange->target_used = 0;
        if (n > 0)
                return (ssize_t) n;
        return r < 0 ? proxy_blame(&exchange->response.site, r) : -EAGAIN;
}

static int add_header(struct exchange *exchange, const char *name, const char *value)
{
        _cleanup_secret_ char *line = NULL;
        struct curl_slist *list;
        int r;

        if (!value)
                return 0;
        if (!text_is_plain(value))
                return error_set(-EINVAL, "the value for the %s header has control characters", name);

        r = string_format(&line, "%s:%s%s", name, *value ? " " : "", value);
        if (r < 0)
                return r;

        list = sym_curl_slist_append(exchange->request_headers, line);
        if (!list)
                return error_oom();
        exchange->request_headers = list;
        return 0;
}

static int add_headers(struct exchange *exchange)
{
        const struct http_request *request = &exchange->request;
        char range[sizeof("bytes=-") + 20];
        const char *const headers[][2] = {
                { "Authorization", request->authorization },
                { "Accept", request->accept },
                { "Content-Type", request->content_type },
                { "Range", request->offset > 0 ? range : request->range },
                { "Expect", "" }, /* an empty value takes libcurl's own away, and with it a round trip */
        };
        int r = 0;

        (void) snprintf(range, sizeof(range), "bytes=%" PRIu64 "-", request->offset);
        for (size_t i = 0; i < ELEMENTSOF(headers) && r >= 0; i++)
                r = add_header(exchange, headers[i][0], headers[i][1]);
        return r;
}

static int start(struct exchange *exchange)
{
        const struct http_request *request = &exchange->request;
        long head = strcmp(request->method, "HEAD") == 0, sends = request->method[0] == 'P';
        CURL *easy = exchange->connection->easy;

        if (sym_curl_easy_setopt(easy, CURLOPT_URL, request->url) ||
            sym_curl_easy_setopt(easy, CURLOPT_HTTPHEADER, exchange->request_headers) ||
            sym_curl_easy_setopt(easy, CURLOPT_CUSTOMREQUEST, request->method) ||
            sym_curl_easy_setopt(easy, CURLOPT_UPLOAD, sends) ||
            sym_curl_easy_setopt(easy, CURLOPT_NOBODY, head) ||
            (request->decode && sym_curl_easy_setopt(easy, CURLOPT_ACCEPT_ENCODING, "gzip")) ||
            sym_curl_easy_setopt(easy, CURLOPT_INFILESIZE_LARGE, (curl_off_t) request->body_size) ||
            sym_curl_easy_setopt(easy, CURLOPT_READFUNCTION, on_send) ||
            sym_curl_easy_setopt(easy, CURLOPT_READDATA, exchange) ||
            sym_curl_easy_setopt(easy, CURLOPT_HEADERFUNCTION, on_header) ||
            sym_curl_easy_setopt(easy, CURLOPT_HEADERDATA, exchange) ||
            sym_curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, on_data) ||
            sym_curl_easy_setopt(easy, CURLOPT_WRITEDATA, exchange) ||
            sym_curl_multi_add_handle(exchange->connection->multi, easy))
                return error_set(-EIO, "libcurl cannot start a transfer");
        return 0;
}

static int await_answer(struct exchange *exchange)
{
        const struct http_request *request = &exchange->request;
        struct http_response *response = &exchange->response;
        int r;

        while (!exchange->ended && exchange->pending_end < TEXT_SIZE_MAX) {
                r = observer_progress(exchange->client->observer, request->step ? request->step : "resolve",
                                      request->subject ? request->subject : "",
                                      request->offset + exchange->sent, request->body_size);
                if (r >= 0)
                        r = advance(exchange);
                if (r < 0)
                        return r;
                if (!exchange->has_headers)
                        continue;

                end_headers(exchange);
                atomic_store(&exchange->client->answered, true);
                if (request->stream && http_succeeded(response))
                        return 0;
        }

        /* A server that refuses a request may hang up on the rest of it. The refusal is what counts. */
        r = exchange->has_headers && !http_succeeded(response) ? 0 : outcome(exchange);
        if (r < 0)
                return r;
        if (!exchange->has_headers)
                return error_set(-ECONNRESET, "the connection to %s was cut in the headers",
                                 response->site.host);

        response->text = exchange->pending ? exchange->pending : "";
        response->text_size = exchange->pending_end;
        return 0;
}

int http_exchange(struct http_client *client, const struct http_request *request, struct http_response **ret)
{
        struct exchange *exchange = calloc(1, sizeof(*exchange));
        _cleanup_response_ struct http_response *response = (struct http_response *) exchange;
        int r;

        if (!exchange)
                return error_oom();
        exchange->client = client;
        exchange->request = *request;
        response->source.read = body_read;

        r = url_site(request->url, &response->site);
        if (r >= 0)
                r = string_replace(&response->url, request->url);
        if (r >= 0)
                r = add_headers(exchange);
        if (r >= 0)
                r = http_pool_take(client, &response->site, &exchange->connection);
        if (r >= 0)
                r = start(exchange);
        if (r < 0)
                return r;

        r = await_answer(exchange);
        if (r < 0)
                return proxy_blame(&response->site, r);

        *ret = TAKE_PTR(response);
        return 0;
}

void http_response_freep(struct http_response **response)
{
        struct exchange *exchange = (struct exchange *) TAKE_PTR(*response);

        if (!exchange)
                return;

        if (exchange->connection)
                http_pool_return(exchange->client, exchange->connection);
        sym_curl_slist_free_all(exchange->request_headers);
        forget_headers(&exchange->response);
        free(exchange->response.url);
        free(exchange->pending);
        free(exchange);
}
