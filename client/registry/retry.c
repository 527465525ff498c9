/* SPDX-License-Identifier: Apache-2.0 */
#include "registry/retry.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "base/error.h"
#include "registry/secret.h"

#define REDIRECTS_MAX 10
#define BACK_OFF_FIRST_USEC UINT64_C(200000)
#define BACK_OFF_DOUBLINGS_MAX 6
#define RETRY_AFTER_MAX_SEC 300
#define NAP_USEC UINT64_C(100000)

static bool is_redirect(const struct http_request *request, long status)
{
        if (status == 303)
                return request->method[0] != 'P';
        return status == 301 || status == 302 || status == 307 || status == 308;
}

static int follow_redirects(struct http_client *client, const struct http_request *request,
                            struct http_response **ret)
{
        struct http_request hop = *request;
        _cleanup_free_ char *url = NULL;
        struct site first, site;
        int r;

        for (unsigned n = 0; n <= REDIRECTS_MAX; n++) {
                _cleanup_response_ struct http_response *response = NULL;

                r = url_site(hop.url, &site);
                if (r < 0)
                        return error_prefix(-EPROTO, "%s refers us elsewhere", client->site.host);
                if (client->site.secure && !site.secure)
                        return error_set(-EPROTO, "%s refers us to %s without TLS", client->site.host,
                                         site.host);

                if (n == 0)
                        first = site;
                if (!site_equal(&site, &first)) {
                        hop.authorization = NULL;
                        if (request->secret_body)
                                return error_set(-EACCES, "%s redirects a login to %s", first.host,
                                                 site.host);
                }

                r = http_exchange(client, &hop, &response);
                if (r < 0)
                        return r;
                if (!is_redirect(request, response->status)) {
                        *ret = TAKE_PTR(response);
                        return 0;
                }

                free(TAKE_PTR(url));
                r = url_resolve(response->url, response->headers[HTTP_LOCATION], &url);
                if (r < 0)
                        return error_prefix(r, "cannot follow a redirect of %s", site.host);
                hop.url = url;
                hop.authorization = request->authorization;
        }
        return error_set(-ELOOP, "%s redirects more than %d times", first.host, REDIRECTS_MAX);
}

bool http_may_pass(const struct http_client *client, int result, const struct http_response *response)
{
        if (result == -ECONNREFUSED || result == -EHOSTUNREACH)
                return atomic_load(&client->answered);
        if (result < 0)
                return result == -ECONNRESET || result == -ETIMEDOUT;

        return response->status == 408 || response->status == 429 ||
               (response->status >= 500 && response->status != 501 && response->status != 505);
}

int http_back_off(struct http_client *client, uint64_t *failures, const struct http_response *response,
                  const char *subject)
{
        uint64_t asked_sec = response ? response->retry_after_sec : 0, now = http_now_usec(), delay, end;

        if (++*failures >= client->attempts || asked_sec > RETRY_AFTER_MAX_SEC)
                return 0;

        /* The clock's low digits spread out a farm of clients that failed together. */
        delay = BACK_OFF_FIRST_USEC << MIN(*failures - 1, BACK_OFF_DOUBLINGS_MAX);
        delay = MAX(delay, asked_sec * USEC_PER_SEC) + now * 7919 % (delay / 2);

        if (asked_sec > 1)
                observer_warn(client->observer, "%s asks us to wait for %" PRIu64 " s", response->site.host,
                              asked_sec);

        for (end = now + delay; now < end; now = http_now_usec()) {
                int r = observer_progress(client->observer, "retry", subject ? subject : "", 0, 0);

                if (r < 0)
                        return r;
                usleep(MIN(end - now, NAP_USEC));
        }
        return 1;
}

/*
 * We ask for no encoding, and some servers use gzip all the same. Others only say so, of a blob that is a
 * gzip file, and then it has the size that it should.
 */
static bool is_encoded(const struct http_request *request, const struct http_response *response)
{
        const char *encoding = response->headers[HTTP_CONTENT_ENCODING];
        const uint64_t skipped = response->status == 206 ? request->offset : 0;

        if (!encoding || !strcasestr(encoding, "gzip") || strcmp(request->method, "GET") != 0 ||
            !http_succeeded(response) || request->range)
                return false;
        return request->size == 0 || response->content_length < 0 ||
               skipped + response->content_length != request->size;
}

int http_send(struct http_client *client, const struct http_request *request, struct http_response **ret)
{
        struct http_request attempt = *request;

        for (uint64_t failures = 0;;) {
                _cleanup_response_ struct http_response *response = NULL;
                int r = follow_redirects(client, &attempt, &response), again = 0;

                /* A range would be one of the encoded bytes. */
                if (r >= 0 && !attempt.decode && is_encoded(&attempt, response)) {
                        attempt.decode = true;
                        attempt.offset = 0;
                        continue;
                }

                /* A server that has had its time once is more likely dead than busy. */
                if (r == -ETIMEDOUT)
                        attempt.patience = 0;
                if (!request->once && http_may_pass(client, r, response))
                        again = http_back_off(client, &failures, response, request->subject);
                if (again < 0)
                        return again;
                if (again)
                        continue;

                if (r >= 0)
                        *ret = TAKE_PTR(response);
                return r;
        }
}
