/* SPDX-License-Identifier: Apache-2.0 */
/* The config.json of an OCI runtime bundle. For the program's process; see program.h. */
#pragma once

#include "job/job.h"

/* Writes it into `job->bundle`. Returns 0, or says why not and returns EXIT_FAILURE. */
int bundle_config_write(const struct job *job);
