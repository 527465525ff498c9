/* SPDX-License-Identifier: Apache-2.0 */
/* The other ways in which Docker would write an image's name. */
#pragma once

#include <lamina.h>

struct docker_names {
        size_t n;
        char names[3][LAMINA_NAME_MAX + 32];
};

/* For "debian": "debian:latest" and "docker.io/library/debian:latest". Leaves out `name` itself. */
void docker_names_of(const char *name, struct docker_names *ret);
