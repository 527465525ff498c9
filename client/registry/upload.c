/* SPDX-License-Identifier: Apache-2.0 */
#include "registry/upload.h"

#include <sys/param.h>

#include "base/error.h"
#include "registry/retry.h"

int upload_probe(struct endpoint *endpoint, const struct blob *blob)
{
        _cleanup_response_ struct http_response *response = NULL;
        _cleanup_free_ char *url = NULL;
        int r;

        r = endpoint_url(endpoint, "blobs", DIGEST_TEXT(&blob->digest), &url);
        if (r >= 0)
                r = endpoint_send(
                        endpoint,
                        &(struct http_request){ .method = "HEAD", .url = url, .patience = PATIENCE_CACHE },
                        &response);
        if (r < 0)
                return r;

        /* A manifest with a wrong size would be of no use to anyone. Some servers say 0 to every HEAD. */
        if (http_succeeded(response))
                return response->content_length <= 0 || (uint64_t) response->content_length == blob->size;

        /* An account may be allowed to write and not to read. If it may do neither, the upload says so. */
        if (response->status == 404 || response->status == 401 || response->status == 403)
                return 0;
        return auth_explain(&endpoint->auth, response);
}

/* A registry that cannot link has begun an upload instead, which it would keep for days. */
static void abandon(struct endpoint *endpoint, const struct http_response *begun)
{
        _cleanup_response_ struct http_response *response = NULL;
        _cleanup_free_ char *url = NULL;

        if (url_resolve(begun->url, begun->headers[HTTP_LOCATION], &url) >= 0)
                (void) endpoint_send(endpoint,
                                     &(struct http_request){ .method = "DELETE", .url = url, .once = true },
                                     &response);
}

int upload_link(struct endpoint *endpoint, const struct blob *blob, const char *from_repository)
{
        _cleanup_response_ struct http_response *response = NULL;
        _cleanup_free_ char *url = NULL;
        int r;

        /* Quay does not challenge a token that cannot read the other repository. It begins an upload. */
        r = auth_want_repository(&endpoint->auth, from_repository);
        if (r >= 0)
                r = endpoint_url(endpoint, "blobs", "uploads/", &url);
        if (r >= 0)
                r = url_add_query(&url, "mount", DIGEST_TEXT(&blob->digest));
        if (r >= 0)
                r = url_add_query(&url, "from", from_repository);
        if (r >= 0)
                r = endpoint_send(
                        endpoint,
                        &(struct http_request){ .method = "POST", .url = url, .patience = PATIENCE_COMMIT },
                        &response);
        if (r < 0)
                return r == -EACCES ? 0 : r; /* the other repository may be closed to us */

        if (response->status == 202)
                abandon(endpoint, response);
        return response->status == 201;
}

int upload_check_stored(struct endpoint *endpoint, const struct http_response *response,
                        const struct blob *blob)
{
        const char *stated = response->headers[HTTP_CONTENT_DIGEST];
        struct digest digest;

        if (!http_succeeded(response))
                return auth_explain(&endpoint->auth, response);
        if (stated && digest_parse(stated, &digest) && !digest_equal(&digest, &blob->digest))
                return error_set(-EBADMSG, "wrong digest: %s has stored %s in place of %s",
                                 response->site.host, stated, DIGEST_TEXT(&blob->digest));
        return 0;
}

/* Gives the URL to put the blob to. */
static int begin(struct endpoint *endpoint, const struct blob *blob, char **ret)
{
        _cleanup_response_ struct http_response *response = NULL;
        _cleanup_free_ char *url = NULL;
        int r;

        r = endpoint_url(endpoint, "blobs", "uploads/", &url);
        if (r >= 0)
                r = endpoint_send(endpoint, &(struct http_request){ .method = "POST", .url = url },
                                  &response);
        if (r < 0)
                return r;
        if (!http_succeeded(response))
                return auth_explain(&endpoint->auth, response);

        r = url_resolve(response->url, response->headers[HTTP_LOCATION], ret);
        return r < 0 ? r : url_add_query(ret, "digest", DIGEST_TEXT(&blob->digest));
}

/* A registry may finish its work after we, or a gateway before it, have stopped waiting. */
static bool has_arrived(struct endpoint *endpoint, const struct blob *blob)
{
        KEEP_ERROR();

        return upload_probe(endpoint, blob) > 0;
}

int upload_blob(struct endpoint *endpoint, const struct blob *blob, const void *data, int fd,
                const char *subject)
{
        /* What a registry keeps of a broken upload differs, so each attempt begins a new one. */
        for (uint64_t failures = 0;;) {
                _cleanup_response_ struct http_response *response = NULL;
                _cleanup_free_ char *url = NULL;
                int r, again = 0;

                r = begin(endpoint, blob, &url);
                if (r < 0)
                        return r;

                r = endpoint_send(endpoint,
                                  &(struct http_request){
                                          .method = "PUT",
                                          .url = url,
                                          .content_type = "application/octet-stream",
                                          .body = data,
                                          .body_fd = fd,
                                          .body_size = blob->size,
                                          .patience = PATIENCE_COMMIT,
                                          .once = true,
                                          .step = "upload",
                                          .subject = subject,
                                  },
                                  &response);
                if (http_may_pass(&endpoint->client, r, response)) {
                        again = http_back_off(&endpoint->client, &failures, response, subject);
                        if (again < 0 || has_arrived(endpoint, blob))
                                return MIN(again, 0);
                }
                if (!again)
                        return r < 0 ? r : upload_check_stored(endpoint, response, blob);
        }
}
