/* SPDX-License-Identifier: Apache-2.0 */
/* Reading --init-file, --init-dir and --init-link, and the files that they name. */
#pragma once

#include "layers/options.h"

/* Appends to the request's files. Returns 0 or an exit status. */
int init_files_parse(const struct cli *cli, struct create_request *request);
