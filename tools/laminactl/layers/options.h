/* SPDX-License-Identifier: Apache-2.0 */
/* The options of create and mount, which run and exec share. The parsers return 0 or an exit status. */
#pragma once

#include "laminactl.h"

extern const struct cli_option create_options[];
extern const struct cli_option mount_options[];

struct create_request {
        struct lamina_create_options options;
        struct labels labels;
        struct lamina_init_file *files;
        size_t n_files;
};

int create_request_parse(const struct cli *cli, struct create_request *ret);
void create_request_add_directory(struct create_request *request, const char *path);
void create_request_free(struct create_request *request);

struct mount_request {
        struct lamina_mount_options options;
        struct id_map map;
};

int mount_request_parse(const struct cli *cli, struct mount_request *ret);
void mount_request_free(struct mount_request *request);
