/* SPDX-License-Identifier: Apache-2.0 */
/* The argument of --snapshotter. */
#pragma once

#include <lamina.h>
#include <stdbool.h>
#include <sys/un.h>

/* Whether to supply containerd with layers that the store has. */
enum sharing {
        SHARING_DEFAULT, /* yes, but not to Docker */
        SHARING_YES,
        SHARING_NO,
};

struct settings {
        struct sockaddr_un address;
        char keyspace[LAMINA_KEYSPACE_MAX + 1]; /* empty for the default */
        char containerd_root[LAMINA_PATH_SIZE]; /* likewise */
        enum sharing sharing;
        bool is_volatile;
        bool pull;
        bool repeats_keyspace, repeats_containerd_root, repeats_share; /* the last one counts */
        const char *spec;                                              /* borrowed; NULL for the defaults */
};

/* Returns NULL, or what is wrong with `spec`. */
const char *settings_parse(const char *spec, struct settings *ret);

/* Whether a plain-http setting names the registry of `image`, which is REGISTRY/REPOSITORY... */
bool settings_is_plain_http(const struct settings *settings, const char *image);

/* Fills in the defaults. That of the keyspace is made from the socket, which must exist. */
int settings_complete(struct settings *settings);
