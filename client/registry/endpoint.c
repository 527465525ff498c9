/* SPDX-License-Identifier: Apache-2.0 */
#include "registry/endpoint.h"

#include <string.h>
#include <sys/param.h>

#include "base/error.h"
#include "base/sized.h"
#include "base/text.h"
#include "registry/config-paths.h"
#include "registry/curl.h"
#include "registry/retry.h"
#include "registry/secret.h"

#define DOCKER_HUB_HOST "registry-1.docker.io"
#define ATTEMPTS_DEFAULT 6
#define MIRROR_ATTEMPTS_MAX 3 /* there is somewhere else to ask */
#define TIMEOUT_DEFAULT_USEC (30 * USEC_PER_SEC)
#define CHALLENGES_MAX 5 /* tokens may run out between our getting and our using them */

int endpoint_setup_init(struct endpoint_setup *setup, const char *image,
                        const struct lamina_registry_options *options)
{
        int r;

        r = options_read(&setup->options, sizeof(setup->options), options,
                         LAMINA_REGISTRY_PLAIN_HTTP | LAMINA_REGISTRY_NO_CONFIG);
        if (r < 0)
                return r;
        if (!setup->options.username != !setup->options.password)
                return error_set(-EINVAL, "a user name and a password go together");

        r = reference_parse(image ? image : "", &setup->reference);
        if (r < 0)
                return error_prefix(r, "not a valid image name");

        r = json_library_load();
        return r < 0 ? r : libcurl_load();
}

void endpoints_freep(struct endpoint **endpoints)
{
        while (*endpoints) {
                struct endpoint *first = *endpoints;

                *endpoints = first->next;
                auth_done(&first->auth);
                http_client_done(&first->client);
                free(first->repository);
                free(first->base);
                free(first);
        }
}

static int client_init(struct endpoint *endpoint, const struct endpoint_setup *setup, const struct site *site)
{
        const struct lamina_registry_options *options = &setup->options;
        uint64_t attempts = options->attempts > 0 ? options->attempts : ATTEMPTS_DEFAULT;

        endpoint->client = (struct http_client){
                .site = *site,
                .observer = setup->observer,
                .timeout_usec = options->timeout_usec > 0 ? options->timeout_usec : TIMEOUT_DEFAULT_USEC,
                .attempts = endpoint->mirror_of ? MIN(attempts, MIRROR_ATTEMPTS_MAX) : attempts,
                .mutex = PTHREAD_MUTEX_INITIALIZER,
        };

        return certificates_load(
                &endpoint->client.certificates, endpoint->mirror_of ? site->host : setup->reference.registry,
                options->ca_file, !(options->flags & LAMINA_REGISTRY_NO_CONFIG), setup->observer);
}

static int auth_init(struct endpoint *endpoint, const struct endpoint_setup *setup)
{
        const struct lamina_registry_options *options = &setup->options;
        const char *name = endpoint->mirror_of ? endpoint->client.site.host : setup->reference.registry;
        bool given =
                options->username && !endpoint->mirror_of; /* the registry's password is not its mirror's */
        struct auth *auth = &endpoint->auth;
        int r = 0;

        *auth = (struct auth){
                .client = &endpoint->client,
                .query = { name, endpoint->repository, setup->observer },
                .auth_file = options->auth_file,
                .mutex = PTHREAD_MUTEX_INITIALIZER,
                .login_known = given || (!options->auth_file && (options->flags & LAMINA_REGISTRY_NO_CONFIG)),
        };

        if (given)
                r = string_replace(&auth->login.username, options->username);
        if (given && r >= 0)
                r = string_replace(&auth->login.password, options->password);
        if (r < 0)
                return r;

        return string_format(&auth->scopes, "repository:%s:%s", endpoint->repository,
                             setup->push ? "pull,push" : "pull");
}

/* Appends an endpoint to `list`. `prefix` is a mirror's namespace, or empty; it is NULL for the registry
 * itself. */
static int endpoint_add(struct endpoint **list, const struct endpoint_setup *setup, const char *url,
                        const char *prefix)
{
        struct endpoint *endpoint;
        struct site site;
        int r;

        r = url_site(url, &site);
        if (r < 0)
                return r;

        while (*list)
                list = &(*list)->next;
        endpoint = *list = calloc(1, sizeof(*endpoint));
        if (!endpoint)
                return error_oom();
        endpoint->mirror_of = prefix ? setup->reference.registry : NULL;

        r = string_format(&endpoint->repository, "%s%s%s", prefix ? prefix : "", prefix && *prefix ? "/" : "",
                          setup->reference.repository);
        if (r >= 0)
                r = string_format(&endpoint->base, "http%s://%s/v2/%s/", site.secure ? "s" : "", site.host,
                                  endpoint->repository);
        if (r >= 0)
                r = client_init(endpoint, setup, &site);
        return r < 0 ? r : auth_init(endpoint, setup);
}

/* Reads [REGISTRY=][SCHEME://]HOST[/v2][/PREFIX], which it cuts up. */
static int mirror_add(struct endpoint **list, const struct endpoint_setup *setup, char *text)
{
        const char *scheme = setup->options.flags & LAMINA_REGISTRY_PLAIN_HTTP ? "http" : "https";
        char *equals = strchr(text, '='), *scheme_end, *prefix, *host = equals ? equals + 1 : text;
        _cleanup_free_ char *url = NULL;
        int r;

        if (equals) {
                *equals = '\0';
                if (!registry_name_is_valid(text))
                        return error_set(-EINVAL, "what stands before \"=\" is not a registry's name");
        }

        scheme_end = strstr(host, "://");
        if (scheme_end) {
                *scheme_end = '\0';
                scheme = host;
                host = scheme_end + 3;
        }

        for (size_t n = strlen(host); n > 0 && host[n - 1] == '/'; n--)
                host[n - 1] = '\0';
        prefix = host + strcspn(host, "/");
        if (*prefix)
                *prefix++ = '\0';
        if (text_after(prefix, "v2") && strchr("/", prefix[2]))
                prefix += prefix[2] ? 3 : 2;

        if (!registry_name_is_valid(host) || (*prefix && !repository_is_valid(prefix)))
                return error_set(-EINVAL, "it is not [REGISTRY=][SCHEME://]HOST[:PORT][/PREFIX]");
        if (equals && strcasecmp(registry_canonical_name(text), setup->reference.registry) != 0)
                return 0;

        r = string_format(&url, "%s://%s", scheme, host);
        return r < 0 ? r : endpoint_add(list, setup, url, prefix);
}

static int mirror_list_add(struct endpoint **list, const struct endpoint_setup *setup, const char *mirrors,
                           unsigned *count)
{
        _cleanup_free_ char *copy = strdup(mirrors);
        char *rest = copy;

        if (!copy)
                return error_oom();

        while (rest) {
                char *text = strsep(&rest, ", \t\r\n");
                int r;

                if (!*text)
                        continue;

                /* By its number, since the text may hold a password. */
                ++*count;
                r = mirror_add(list, setup, text);
                if (r < 0)
                        return error_prefix(r, "mirror %u", *count);
        }
        return 0;
}

static int mirrors_add(struct endpoint **list, const struct endpoint_setup *setup)
{
        const char *const inherited[] = {
                setup->options.flags & LAMINA_REGISTRY_NO_CONFIG ? NULL : environment_get("LAMINA_MIRRORS"),
                NULL,
        };
        const char *const *mirrors = setup->options.mirrors ? setup->options.mirrors : inherited;
        unsigned count = 0;
        int r = 0;

        for (; *mirrors && r >= 0; mirrors++)
                r = mirror_list_add(list, setup, *mirrors, &count);
        return r;
}

int endpoints_new(const struct endpoint_setup *setup, struct endpoint **ret)
{
        _cleanup_(endpoints_freep) struct endpoint *list = NULL;
        bool hub = strcmp(setup->reference.registry, DOCKER_HUB) == 0;
        bool plain = !hub && (setup->options.flags & LAMINA_REGISTRY_PLAIN_HTTP);
        _cleanup_free_ char *url = NULL;
        int r;

        r = setup->push ? 0 : mirrors_add(&list, setup);
        if (r >= 0)
                r = string_format(&url, "http%s://%s", plain ? "" : "s",
                                  hub ? DOCKER_HUB_HOST : setup->reference.registry);
        if (r >= 0)
                r = endpoint_add(&list, setup, url, NULL);
        if (r < 0)
                return r;

        /* Both apply to mirrors too. */
        if (!list->next && hub && (setup->options.flags & LAMINA_REGISTRY_PLAIN_HTTP))
                observer_warn(setup->observer, "--plain-http has no effect on Docker Hub");
        if (!list->next && setup->options.username && setup->options.auth_file)
                observer_warn(setup->observer, "--auth-file has no effect with --username");

        *ret = TAKE_PTR(list);
        return 0;
}

int endpoint_fall_back(struct endpoint **endpoint, int result)
{
        struct endpoint *failed = *endpoint;

        if (!failed->next || result == -ECANCELED)
                return result;

        /* A mirror that merely lacks one blob may have the next. */
        if (result != -ENOENT && !atomic_exchange(&failed->given_up, true))
                observer_warn(failed->client.observer, "giving up on a mirror: %s", lamina_last_error());

        *endpoint = failed->next;
        return 0;
}

int endpoint_url(const struct endpoint *endpoint, const char *collection, const char *name, char **ret)
{
        /* A mirror of several registries learns from "ns" which one is meant. */
        return string_format(ret, "%s%s/%s%s%s", endpoint->base, collection, name,
                             endpoint->mirror_of ? "?ns=" : "",
                             endpoint->mirror_of ? endpoint->mirror_of : "");
}

/* Some registries give a challenge only at their base URL, and elsewhere turn strangers away without one. */
static int ask_base_for_challenge(struct endpoint *endpoint, uint64_t generation)
{
        _cleanup_response_ struct http_response *response = NULL;
        const struct site *own = &endpoint->client.site;
        _cleanup_free_ char *url = NULL;
        int r;

        r = string_format(&url, "http%s://%s/v2/", own->secure ? "s" : "", own->host);
        if (r >= 0)
                r = http_send(&endpoint->client,
                              &(struct http_request){ .method = "GET", .url = url, .once = true }, &response);
        if (r >= 0 && response->status == 401 && site_equal(&response->site, own))
                return auth_answer(&endpoint->auth, response, generation, true);

        atomic_store(&endpoint->base_is_open, true);
        return r == -ECANCELED ? r : 0;
}

/* Returns 1 if there is something new to try. */
static int react(struct endpoint *endpoint, const struct http_response *response, uint64_t generation)
{
        const long status = response->status;

        if (status == 401 && response->headers[HTTP_AUTHENTICATE])
                return auth_answer(&endpoint->auth, response, generation, false);

        /* A token that has run out may be refused in the same way. */
        if ((status == 401 || (generation == 0 && (status == 403 || status == 404))) &&
            !atomic_load(&endpoint->base_is_open))
                return ask_base_for_challenge(endpoint, generation);
        return 0;
}

int endpoint_send(struct endpoint *endpoint, const struct http_request *request, struct http_response **ret)
{
        const struct site *own = &endpoint->client.site;
        struct site site;

        if (url_site(request->url, &site) < 0 || !site_equal(&site, own))
                return http_send(&endpoint->client, request, ret);

        for (unsigned challenges = 0;; challenges++) {
                _cleanup_response_ struct http_response *response = NULL;
                _cleanup_secret_ char *authorization = NULL;
                struct http_request authorized = *request;
                uint64_t generation;
                int r;

                r = auth_current(&endpoint->auth, &authorization, &generation);
                if (r < 0)
                        return r;

                authorized.authorization = authorization;
                r = http_send(&endpoint->client, &authorized, &response);

                /* Another site's challenge is not answered: it would name where our password goes. */
                if (r >= 0 && site_equal(&response->site, own) && challenges < CHALLENGES_MAX)
                        r = react(endpoint, response, generation);
                if (r < 0)
                        return r;
                if (r == 0) {
                        *ret = TAKE_PTR(response);
                        return 0;
                }
        }
}
