/* SPDX-License-Identifier: Apache-2.0 */
/* What an image's config says about running it. */
#pragma once

#include <lamina.h>

struct words {
        char **items;
        size_t n;
};

struct image_config {
        struct words environment;
        struct words entrypoint;
        struct words command;
        char *working_directory; /* NULL for none */
        char *user;              /* likewise */
};

/* Returns 0, or says why not and returns EXIT_FAILURE. `ref` is for that message. */
int image_config_parse(const char *text, size_t size, const char *ref, struct image_config *ret);
void image_config_free(struct image_config *config);
