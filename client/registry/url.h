/* SPDX-License-Identifier: Apache-2.0 */
/* HTTP URLs. A query or a user part may be a secret, so messages show only a URL's site. */
#pragma once

#include <stdbool.h>

#define SITE_TEXT_SIZE 272

/* What decides whether two URLs may be sent the same credentials. */
struct site {
        bool secure;
        char host[SITE_TEXT_SIZE]; /* with the port, unless that is the scheme's own */
};

/* Gives -EINVAL unless the scheme is http or https. */
int url_site(const char *url, struct site *ret);
bool site_equal(const struct site *a, const struct site *b);

/* Resolves the value of a Location header. */
int url_resolve(const char *base, const char *location, char **ret);

/* Appends KEY=VALUE, escaped, to a URL's query, or to a form's body, which may be NULL. */
int url_add_query(char **url, const char *key, const char *value);
int form_add(char **form, const char *key, const char *value);
