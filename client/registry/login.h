/* SPDX-License-Identifier: Apache-2.0 */
/* The user's credentials for a registry: from Docker's config.json, its relatives, or a credential helper. */
#pragma once

#include "base/json.h"
#include "base/observer.h"

/* Any member may be NULL. */
struct login {
        char *username;
        char *password;
        char *identity_token; /* an OAuth 2 refresh token, for the token server */
        char *registry_token; /* a bearer token, for the registry itself */
};

struct login_query {
        const char *registry;
        const char *repository;
        struct observer *observer;
};

/* Looks in `auth_file`, or with NULL in the usual files. Finding nothing is no failure. */
int login_find(const struct login_query *query, const char *auth_file, struct login *login);

/* Looks at the "auths" member of one such file. */
int login_from_auths(const struct login_query *query, const json_t *auths, struct login *login);

/* Asks the program docker-credential-`name`. One that is missing or fails gives a warning and no login. */
int login_from_helper(const struct login_query *query, const char *name, struct login *login);

static inline bool login_is_empty(const struct login *login)
{
        return !login->username && !login->password && !login->identity_token && !login->registry_token;
}

void login_done(struct login *login);
