/* SPDX-License-Identifier: Apache-2.0 */
/* Answering a registry's challenges, with a password or with tokens that expire. Threads may share one. */
#pragma once

#include "registry/challenge.h"
#include "registry/http.h"
#include "registry/login.h"

struct auth {
        struct http_client *client;
        struct login_query query;
        const char *auth_file;

        /* Held over a token request too, so that threads that are refused together ask once. */
        pthread_mutex_t mutex;
        bool login_known; /* logins are looked up at the first challenge, since helpers are slow */
        struct login login;
        struct challenge challenge;
        char *scopes;        /* parted by spaces */
        char *extra_scopes;  /* likewise, each after a space: asked for as long as the token server allows */
        char *authorization; /* the header's value; NULL before the first challenge */
        uint64_t generation; /* of that value */
        uint64_t renew_usec; /* when a token is due; 0 for never */
};

void auth_done(struct auth *auth);

/*
 * The Authorization value to send now, for secret_freep(), or NULL. Renews a token that is about to
 * expire.
 */
int auth_current(struct auth *auth, char **ret, uint64_t *ret_generation);

/* Has the next tokens also cover reading `repository`, if that is allowed. */
int auth_want_repository(struct auth *auth, const char *repository);

/*
 * Reacts to a 401 that a request with the value of `generation` got. Returns 1 if there is another value to
 * try now, else 0. The scope of a `general` challenge, that of the registry's base URL, is only an example.
 */
int auth_answer(struct auth *auth, const struct http_response *response, uint64_t generation, bool general);

/* Turns an unwanted answer into an errno and a message, with what it quotes of our secrets masked. */
int auth_explain(struct auth *auth, const struct http_response *response);
