/* SPDX-License-Identifier: Apache-2.0 */
/* The ways in which Docker would write one image name: "debian" is also "docker.io/library/debian:latest". */
#pragma once

#include "base/digest.h"

#define SPELLINGS_ALL 16
#define SPELLINGS_USUAL 3 /* the first: "debian:latest", "docker.io/library/debian:latest" and "debian" */

/* A name taken apart. It points into that name. */
struct spellings {
        const char *path; /* the repository, without Docker Hub's host and "library/" */
        size_t length;
        const char *suffix; /* ":TAG", or "@DIGEST", which overrules a tag */
        bool on_hub;
        char text[LAMINA_NAME_MAX + 48];
};

void spellings_init(struct spellings *spellings, const char *name);

/*
 * Spelling `n`, valid until the next call, or NULL if there is no such one. It is the same for all forms of
 * one name.
 */
const char *spellings_get(struct spellings *spellings, unsigned n);

bool docker_names_share_repository(const char *a, const char *b);

/* Whether the name ends with "@DIGEST". */
bool docker_name_digest(const char *name, struct digest *ret);
