/* SPDX-License-Identifier: Apache-2.0 */
/* Init files that a job will not see, because something is mounted over them. */
#pragma once

#include "job/extra-mounts.h"
#include "job/job.h"

/* Warns once for each place that hides any. Call it before the mounts are made. `covered` is the job kind's.
 */
void hidden_files_warn(const struct job *job, const struct lamina_init_file *files, size_t n_files,
                       const char *const *covered, const struct extra_mounts *mounts);
