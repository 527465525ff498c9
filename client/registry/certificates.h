/* SPDX-License-Identifier: Apache-2.0 */
/* The certificates to trust for a registry, and the one to show it. */
#pragma once

#include "base/observer.h"
#include "common/buffer.h"

struct certificates {
        /* A file in memory, with the system's authorities and the extra ones. "" where libcurl's default will
         * do. */
        char bundle[32];
        int bundle_fd;
        struct buffer authorities; /* what it holds */

        char *directory;   /* $SSL_CERT_DIR */
        char *certificate; /* paths; both or neither */
        char *key;
};

/* `ca_file` may be NULL. Without `per_user`, the user's own certs.d directories are not read. */
int certificates_load(struct certificates *certificates, const char *host, const char *ca_file, bool per_user,
                      struct observer *observer);
void certificates_done(struct certificates *certificates);
