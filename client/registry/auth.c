/* SPDX-License-Identifier: Apache-2.0 */
#include "registry/auth.h"

#include <string.h>
#include <sys/param.h>

#include "base/error.h"
#include "base/text.h"
#include "registry/http-error.h"
#include "registry/retry.h"
#include "registry/secret.h"

#define TOKEN_DEFAULT_SEC 60
#define TOKEN_MAX_SEC 86400
#define SCOPES_SIZE_MAX 4096

void auth_done(struct auth *auth)
{
        login_done(&auth->login);
        challenge_done(&auth->challenge);
        free(auth->scopes);
        free(auth->extra_scopes);
        secret_freep(&auth->authorization);
}

static int encode_login(const struct login *login, char **ret)
{
        _cleanup_secret_ char *pair = NULL;
        int r;

        if (!login->username && !login->password)
                return 0;

        r = string_format(&pair, "%s:%s", login->username ? login->username : "",
                          login->password ? login->password : "");
        return r < 0 ? r : base64_encode(pair, ret);
}

static int explain(const struct auth *auth, const struct http_response *response)
{
        const struct login *login = &auth->login;
        _cleanup_secret_ char *encoded = NULL;
        int r = encode_login(login, &encoded);
        const char *const secrets[] = {
                auth->authorization ? strchr(auth->authorization, ' ') + 1 : NULL,
                encoded,
                login->identity_token,
                login->registry_token,
                login->password,
        };

        return r < 0 ? r : http_error_explain(response, secrets, ELEMENTSOF(secrets), !login_is_empty(login));
}

static int use(struct auth *auth, const char *scheme, const char *value, uint64_t renew_usec)
{
        char *authorization = NULL;
        int r;

        r = string_format(&authorization, "%s %s", scheme, value);
        if (r < 0)
                return r;

        secret_freep(&auth->authorization);
        auth->authorization = authorization;
        auth->renew_usec = renew_usec;
        auth->generation++;
        return 1;
}

/* OAuth 2, for a refresh token. */
static int post_token_request(struct auth *auth, const char *scopes, struct http_response **ret)
{
        const char *const fields[][2] = {
                { "grant_type", "refresh_token" },
                { "client_id", "lamina" },
                { "service", auth->challenge.service },
                { "scope", scopes },
                { "refresh_token", auth->login.identity_token },
        };
        struct http_request request = {
                .method = "POST",
                .url = auth->challenge.realm,
                .content_type = "application/x-www-form-urlencoded",
                .secret_body = true,
        };
        _cleanup_secret_ char *form = NULL;
        int r;

        for (size_t i = 0; i < ELEMENTSOF(fields); i++) {
                r = fields[i][1] ? form_add(&form, fields[i][0], fields[i][1]) : 0;
                if (r < 0)
                        return r;
        }

        request.body = form;
        request.body_size = strlen(form);
        return http_send(auth->client, &request, ret);
}

static int get_token_request(struct auth *auth, const char *scopes, struct http_response **ret)
{
        _cleanup_free_ char *url = strdup(auth->challenge.realm), *copy = strdup(scopes);
        _cleanup_secret_ char *encoded = NULL, *authorization = NULL;
        char *rest = copy;
        int r;

        if (!url || !copy)
                return error_oom();

        r = auth->challenge.service ? url_add_query(&url, "service", auth->challenge.service) : 0;
        if (r >= 0 && auth->login.username)
                r = url_add_query(&url, "account", auth->login.username);
        while (r >= 0 && rest)
                r = url_add_query(&url, "scope", strsep(&rest, " "));
        if (r >= 0)
                r = encode_login(&auth->login, &encoded);
        if (r >= 0 && encoded)
                r = string_format(&authorization, "Basic %s", encoded);
        if (r < 0)
                return r;

        return http_send(
                auth->client,
                &(struct http_request){ .method = "GET", .url = url, .authorization = authorization }, ret);
}

static int read_token(struct auth *auth, const struct http_response *response, uint64_t asked_usec)
{
        _cleanup_json_ json_t *answer = NULL;
        json_int_t seconds;
        const char *token;
        int r;

        if (!http_succeeded(response))
                return explain(auth, response);

        r = json_parse(response->text, response->text_size, &answer);
        if (r < 0)
                return error_prefix(-EPROTO, "the answer of %s", response->site.host);

        token = json_member_text(answer, "token");
        if (!token || !*token)
                token = json_member_text(answer, "access_token");
        if (!token || !*token || !text_is_plain(token))
                return error_set(-EPROTO, "the answer of %s holds no usable token", response->site.host);

        /* The server's clock may differ from ours, so its "issued_at" is of no use. */
        seconds = sym_json_integer_value(json_member(answer, "expires_in"));
        seconds = seconds > 0 ? MIN(seconds, TOKEN_MAX_SEC) : TOKEN_DEFAULT_SEC;
        return use(auth, "Bearer", token, asked_usec + seconds * USEC_PER_SEC / 10 * 9);
}

static int ask_for_token(struct auth *auth, const char *scopes)
{
        _cleanup_response_ struct http_response *response = NULL;
        uint64_t asked_usec = http_now_usec();
        int r;

        if (!auth->challenge.realm)
                r = error_set(-EPROTO, "%s names no token server", auth->client->site.host);
        else if (auth->login.identity_token)
                r = post_token_request(auth, scopes, &response);
        else
                r = get_token_request(auth, scopes, &response);
        if (r >= 0)
                r = read_token(auth, response, asked_usec);

        /* -ENOENT would read as a missing image. */
        return r < 0 ? error_prefix(r == -ENOENT ? -EREMOTEIO : r, "cannot get a token") : r;
}

static int fetch_token(struct auth *auth, const char *scopes)
{
        _cleanup_free_ char *all = NULL;
        int r;

        if (!auth->extra_scopes)
                return ask_for_token(auth, scopes);

        r = string_format(&all, "%s%s", scopes, auth->extra_scopes);
        if (r >= 0)
                r = ask_for_token(auth, all);
        if (r != -EACCES && r != -EREMOTEIO)
                return r;

        free(TAKE_PTR(auth->extra_scopes));
        return ask_for_token(auth, scopes);
}

static bool has_word(const char *list, const char *word)
{
        size_t length = strlen(word);

        for (const char *found = strstr(list, word); found; found = strstr(found + 1, word))
                if ((found == list || found[-1] == ' ') && strchr(" ", found[length]))
                        return true;
        return false;
}

/* A token covers all that was asked for so far, or requests with different needs would undo each other. */
static int widen_token(struct auth *auth)
{
        _cleanup_free_ char *asked = strdup(auth->challenge.scope ? auth->challenge.scope : "");
        char scopes[SCOPES_SIZE_MAX], *rest = asked;
        int r;

        if (!asked)
                return error_oom();

        text_copy(scopes, sizeof(scopes), auth->scopes);
        while (rest) {
                const char *scope = strsep(&rest, " ");

                if (*scope && !has_word(scopes, scope) &&
                    strlen(scopes) + strlen(scope) + 2 <= sizeof(scopes))
                        (void) stpcpy(stpcpy(scopes + strlen(scopes), " "), scope);
        }

        r = fetch_token(auth, scopes);
        if (r >= 0)
                r = string_replace(&auth->scopes, scopes);
        return r < 0 ? r : 1;
}

static int answer(struct auth *auth, const struct http_response *response, bool general)
{
        _cleanup_secret_ char *encoded = NULL;
        bool first = !auth->authorization;
        int r;

        if (!auth->login_known) {
                r = login_find(&auth->query, auth->auth_file, &auth->login);
                if (r < 0)
                        return r;
                auth->login_known = true;
        }

        challenge_done(&auth->challenge);
        r = challenge_parse(response->headers[HTTP_AUTHENTICATE], &auth->challenge);
        if (r < 0)
                return r;

        if (general)
                free(TAKE_PTR(auth->challenge.scope));
        if (auth->login.registry_token)
                return first ? use(auth, "Bearer", auth->login.registry_token, 0) : 0;
        if (auth->challenge.scheme == CHALLENGE_BEARER)
                return widen_token(auth);

        auth->renew_usec = 0; /* the challenge that named a token server is gone */
        if (auth->challenge.scheme != CHALLENGE_BASIC || !first)
                return 0;

        r = encode_login(&auth->login, &encoded);
        return encoded ? use(auth, "Basic", encoded, 0) : r;
}

int auth_answer(struct auth *auth, const struct http_response *response, uint64_t generation, bool general)
{
        int r;

        pthread_mutex_lock(&auth->mutex);
        r = generation == auth->generation ? answer(auth, response, general) : 1;
        pthread_mutex_unlock(&auth->mutex);
        return r;
}

static int add_extra_scope(struct auth *auth, const char *scope)
{
        const char *so_far = auth->extra_scopes ?: "";
        char *longer = NULL;
        int r;

        if (has_word(so_far, scope) || strlen(so_far) > SCOPES_SIZE_MAX)
                return 0;

        r = string_format(&longer, "%s %s", so_far, scope);
        if (r < 0)
                return r;

        free(auth->extra_scopes);
        auth->extra_scopes = longer;
        auth->renew_usec = MIN(auth->renew_usec, 1); /* a token that we have is due now */
        return 0;
}

int auth_want_repository(struct auth *auth, const char *repository)
{
        _cleanup_free_ char *scope = NULL;
        int r;

        r = string_format(&scope, "repository:%s:pull", repository);
        if (r < 0)
                return r;

        pthread_mutex_lock(&auth->mutex);
        r = add_extra_scope(auth, scope);
        pthread_mutex_unlock(&auth->mutex);
        return r;
}

int auth_current(struct auth *auth, char **ret, uint64_t *ret_generation)
{
        int r = 0;

        pthread_mutex_lock(&auth->mutex);
        if (auth->renew_usec != 0 && http_now_usec() >= auth->renew_usec)
                r = fetch_token(auth, auth->scopes);
        if (r >= 0)
                r = string_replace(ret, auth->authorization);
        *ret_generation = auth->generation;
        pthread_mutex_unlock(&auth->mutex);
        return r;
}

int auth_explain(struct auth *auth, const struct http_response *response)
{
        int r;

        pthread_mutex_lock(&auth->mutex);
        r = explain(auth, response);
        pthread_mutex_unlock(&auth->mutex);
        return r;
}
