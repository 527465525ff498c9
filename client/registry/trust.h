/* SPDX-License-Identifier: Apache-2.0 */
/* The certificates to trust for a registry, and the one to show it. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct trust {
        char *authorities; /* PEM: the system's and the extra ones; NULL where libcurl's default will do */
        size_t size;
        char *directory;   /* $SSL_CERT_DIR */
        char *certificate; /* paths; both or neither */
        char *key;
};

/* `ca_file` may be NULL. Without `per_user`, the user's own certs.d directories are not read. */
int trust_load(struct trust *trust, const char *host, const char *ca_file, bool per_user);
void trust_done(struct trust *trust);
