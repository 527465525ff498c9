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

/*
 * Reacts to a 401 that a request with the value of `generation` got. Returns 1 if there is another value to
 * try now, else 0.
 */
int auth_answer(struct auth *auth, const struct http_response *response, uint64_t generation);

/* Turns an unwanted answer into an errno and a message, with what it quotes of our secrets masked. */
int auth_explain(struct auth *auth, const struct http_response *response);
