/* SPDX-License-Identifier: Apache-2.0 */
#include "registry/http-pool.h"

#include <string.h>

#include "base/error.h"
#include "registry/config-paths.h"
#include "registry/proxy.h"

#define RECEIVE_BUFFER_SIZE (256L * 1024)

/* A program may start others while it streams. */
static curl_socket_t open_socket(void *userdata, curlsocktype purpose, struct curl_sockaddr *address)
{
        (void) userdata, (void) purpose;
        return socket(address->family, address->socktype | SOCK_CLOEXEC, address->protocol);
}

static void http_pool_free(struct http_connection *connection)
{
        sym_curl_easy_cleanup(connection->easy);
        sym_curl_multi_cleanup(connection->multi);
        free(connection);
}

void http_client_done(struct http_client *client)
{
        while (client->idle) {
                struct http_connection *first = client->idle;

                client->idle = first->next;
                http_pool_free(first);
        }
        certificates_done(&client->certificates);
}

/* Any failure is returned as non-zero. */
static int set_trust(CURL *easy, const struct certificates *certificates, bool own_site)
{
        const char *bundle = certificates->bundle;

        return (*bundle && sym_curl_easy_setopt(easy, CURLOPT_CAINFO, bundle)) ||
               (*bundle && sym_curl_easy_setopt(easy, CURLOPT_PROXY_CAINFO, bundle)) ||
               (certificates->directory &&
                sym_curl_easy_setopt(easy, CURLOPT_CAPATH, certificates->directory)) ||
               (own_site && sym_curl_easy_setopt(easy, CURLOPT_SSLCERT, certificates->certificate)) ||
               (own_site && sym_curl_easy_setopt(easy, CURLOPT_SSLKEY, certificates->key));
}

static int set_options(struct http_connection *connection, const struct http_client *client,
                       const struct site *site)
{
        const char *variable = proxy_variable(site);
        CURL *easy = connection->easy;

        connection->detail[0] = '\0';

        /* With HTTP/1.1 each layer has its own socket, and the kernel's window holds back a fast sender. */
        if (sym_curl_easy_setopt(easy, CURLOPT_HTTP_VERSION, (long) CURL_HTTP_VERSION_1_1) ||
            sym_curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L) ||
            sym_curl_easy_setopt(easy, CURLOPT_OPENSOCKETFUNCTION, open_socket) ||
            sym_curl_easy_setopt(easy, CURLOPT_ERRORBUFFER, connection->detail) ||
            sym_curl_easy_setopt(easy, CURLOPT_USERAGENT, "lamina/" LAMINA_VERSION) ||
            sym_curl_easy_setopt(easy, CURLOPT_BUFFERSIZE, RECEIVE_BUFFER_SIZE) ||
            sym_curl_easy_setopt(easy, CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L) ||
            sym_curl_easy_setopt(easy, CURLOPT_PROXY, variable ? environment_get(variable) : "") ||
            sym_curl_easy_setopt(easy, CURLOPT_NOPROXY, "") ||
            set_trust(easy, &client->certificates, site_equal(site, &client->site)))
                return error_set(-EOPNOTSUPP, "libcurl refuses an option that is needed");
        return 0;
}

int http_pool_take(struct http_client *client, const struct site *site, struct http_connection **ret)
{
        struct http_connection *connection;
        int r;

        pthread_mutex_lock(&client->mutex);
        connection = client->idle;
        if (connection)
                client->idle = connection->next;
        pthread_mutex_unlock(&client->mutex);

        if (!connection) {
                connection = calloc(1, sizeof(*connection));
                if (!connection)
                        return error_oom();
                connection->multi = sym_curl_multi_init();
                connection->easy = sym_curl_easy_init();
        }

        r = connection->multi && connection->easy ? set_options(connection, client, site) : error_oom();
        if (r < 0) {
                http_pool_free(connection);
                return r;
        }

        *ret = connection;
        return 0;
}

void http_pool_return(struct http_client *client, struct http_connection *connection)
{
        sym_curl_multi_remove_handle(connection->multi, connection->easy);
        sym_curl_easy_reset(connection->easy);

        pthread_mutex_lock(&client->mutex);
        connection->next = client->idle;
        client->idle = connection;
        pthread_mutex_unlock(&client->mutex);
}

int http_pool_error(const struct http_connection *connection, const struct site *site, CURLcode code)
{
        const char *summary = sym_curl_easy_strerror(code), *host = site->host;
        const char *detail = connection->detail[0] ? connection->detail : summary;
        long proxy_status = 0;

        (void) sym_curl_easy_getinfo(connection->easy, CURLINFO_HTTP_CONNECTCODE, &proxy_status);
        if (proxy_status >= 300)
                return error_set(proxy_status >= 500 ? -ECONNRESET : -EACCES,
                                 "cannot connect to %s: the proxy answered with status %ld", host,
                                 proxy_status);

        /* The detail of other codes may quote a URL, such as the proxy's with its password. */
        switch (code) {
        case CURLE_COULDNT_RESOLVE_HOST:
                return error_set(-EHOSTUNREACH, "cannot connect to %s: %s", host, detail);
        case CURLE_COULDNT_CONNECT:
                return error_set(-ECONNREFUSED, "cannot connect to %s: %s", host, detail);
        case CURLE_COULDNT_RESOLVE_PROXY:
                return error_set(-EHOSTUNREACH, "cannot connect to %s: cannot find the proxy", host);
        case CURLE_PEER_FAILED_VERIFICATION:
                return error_set(-EKEYREJECTED, "cannot trust %s: %s (name its authority with --ca-file)",
                                 host, detail);
        case CURLE_SSL_CERTPROBLEM:
        case CURLE_SSL_CACERT_BADFILE:
                return error_set(-EINVAL, "cannot use the certificates for %s: %s", host, detail);
        case CURLE_SSL_CONNECT_ERROR:
                if (strstr(detail, "wrong version number") || strstr(detail, "packet length too long"))
                        return error_set(-EPROTO,
                                         "%s does not speak TLS (if that is as it should be, use "
                                         "--plain-http)",
                                         host);
                __attribute__((fallthrough));
        case CURLE_RECV_ERROR:
        case CURLE_SEND_ERROR:
        case CURLE_PARTIAL_FILE:
        case CURLE_GOT_NOTHING:
        case CURLE_SEND_FAIL_REWIND:
                if (strstr(detail, " alert "))
                        return error_set(-EACCES, "%s refuses the TLS connection: %s", host, detail);
                return error_set(-ECONNRESET, "the connection to %s was cut: %s", host, detail);
        case CURLE_OPERATION_TIMEDOUT:
                return error_set(-ETIMEDOUT, "the connection to %s timed out", host);
        case CURLE_OUT_OF_MEMORY:
                return error_oom();
        default:
                return error_set(-EPROTO, "cannot talk to %s: %s", host, summary);
        }
}
