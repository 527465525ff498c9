/* SPDX-License-Identifier: Apache-2.0 */
/* One HTTP exchange, driven by the thread that reads the answer. Knows nothing of registries. */
#pragma once

#include "base/observer.h"
#include "base/stream.h"
#include "registry/certificates.h"
#include "registry/url.h"

#define USEC_PER_SEC UINT64_C(1000000)

struct http_connection;

/* Talks to one site, and to those that it refers us to. Threads may share it. */
struct http_client {
        struct site site;
        struct certificates certificates;
        struct observer *observer;
        uint64_t timeout_usec;
        uint64_t attempts;
        atomic_bool answered; /* so a refused connection is a restart, not a wrong address */

        pthread_mutex_t mutex;
        struct http_connection *idle;
};

void http_client_done(struct http_client *client);

/* How many timeouts a server may take between the end of a request and the start of its answer's body. */
#define PATIENCE_CACHE 10  /* a cache may fetch all of an image first */
#define PATIENCE_COMMIT 20 /* a registry may hash a blob, and copy it to its storage */

struct http_request {
        const char *method;
        const char *url;
        const char *authorization; /* these headers may be NULL */
        const char *accept;
        const char *content_type;
        const char *range; /* in place of `offset` */
        uint64_t offset;   /* asks for the answer from this byte on */
        uint64_t size;     /* of the whole content that is asked for; 0 where unknown */
        unsigned patience; /* a PATIENCE_*, or 0 for one timeout */
        bool decode;       /* undoes a Content-Encoding */

        const void *body; /* if NULL, the body is the start of `body_fd` */
        int body_fd;
        uint64_t body_size;
        bool secret_body; /* so it goes to no other site */

        bool stream; /* a successful answer's body is for the caller to read, and not gathered first */
        bool once;   /* not to be repeated after a failure */
        const char *step, *subject; /* for progress; a NULL step is "resolve" */
};

enum http_header {
        HTTP_LOCATION,
        HTTP_AUTHENTICATE,
        HTTP_CONTENT_RANGE,
        HTTP_CONTENT_DIGEST,
        HTTP_CONTENT_ENCODING,
        HTTP_CONTENT_TYPE,
        HTTP_HEADER_COUNT,
};

struct http_response {
        struct source source; /* the body */
        char *url;
        struct site site;
        long status;
        char *headers[HTTP_HEADER_COUNT]; /* NULL where absent */
        int64_t content_length;           /* negative where unknown */
        uint64_t retry_after_sec;
        const char *text; /* the body, or its start, with a NUL, unless it is streamed */
        size_t text_size;
};

/* Succeeds for any status. Follows no redirect. */
int http_exchange(struct http_client *client, const struct http_request *request, struct http_response **ret);
void http_response_freep(struct http_response **response);
#define _cleanup_response_ _cleanup_(http_response_freep)

static inline bool http_succeeded(const struct http_response *response)
{
        return response->status >= 200 && response->status < 300;
}

uint64_t http_now_usec(void);
