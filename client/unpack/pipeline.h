/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Three jobs at once over one ring of buffers: a thread decompresses, a second consumes the bytes, and the
 * caller's thread hashes them and reports progress.
 */
#pragma once

#include "base/digest.h"
#include "tar/reader.h"

struct pipeline_job {
        struct source *source;

        /* Runs on a thread of its own, and reads `input` to its end unless it fails. */
        int (*consume)(void *userdata, struct tar_input *input);

        /* Runs on the caller's thread every 50 ms or so, with the bytes read. Fails to stop the job. */
        int (*tick)(void *userdata, uint64_t done);
        void *userdata;
};

/* Gives the digest of the uncompressed bytes, or the first failure of any thread. */
int pipeline_run(const struct pipeline_job *job, struct digest *ret);
