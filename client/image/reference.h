/* SPDX-License-Identifier: Apache-2.0 */
/* Image names as Docker reads them: [REGISTRY/]REPOSITORY[:TAG][@DIGEST]. */
#pragma once

#include "base/digest.h"

#define DOCKER_HUB "docker.io"

#define REFERENCE_NAME_MAX 255
#define REFERENCE_TAG_MAX 128
#define REFERENCE_TEXT_SIZE 512

struct reference {
        char registry[REFERENCE_NAME_MAX + 1];
        char repository[REFERENCE_NAME_MAX + sizeof("library/")];
        char tag[REFERENCE_TAG_MAX + 1]; /* beside a digest, empty unless it was written */
        struct digest digest;
        bool has_digest;
};

/* Fills in what is left out: "debian" is docker.io/library/debian:latest. */
int reference_parse(const char *text, struct reference *ret);
char *reference_format(const struct reference *reference, char buffer[static REFERENCE_TEXT_SIZE]);

/* Only REGISTRY/REPOSITORY. */
char *reference_format_name(const struct reference *reference, char buffer[static REFERENCE_TEXT_SIZE]);

/* Whether two names are equal, or forms of one reference. Leaves the error message alone. */
bool reference_same(const char *a, const char *b);

/* DOCKER_HUB for any of Docker Hub's host names, else `host`. */
const char *registry_canonical_name(const char *host);

/* HOST[:PORT], where HOST is a name or an address, IPv6 in brackets. */
bool registry_name_is_valid(const char *text);
bool repository_is_valid(const char *text);
