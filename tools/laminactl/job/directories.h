/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Directories that a job needs and its image lacks. They come from an init layer, so that no commit has them
 * and a read-only tree does. Few images lack any, so the others do not pay for one.
 */
#pragma once

#include "job/extra-mounts.h"
#include "job/job.h"
#include "layers/options.h"

/*
 * Adds to `create` those that the image lacks, before the job has a layer. It costs a mount, and may miss
 * some. Returns 0 or an exit status. `*top` may get a handle, which keeps the image until the job has a
 * layer.
 */
int directories_foresee(const struct job *job, const struct job_kind *kind, const struct extra_mounts *mounts,
                        struct create_request *create, lamina_layer **top);

/* Adds those that the job's mounted layer lacks. If there are any, the layer must be made again. */
bool directories_add_lacking(const struct job *job, const struct job_kind *kind,
                             const struct extra_mounts *mounts, struct create_request *create);
