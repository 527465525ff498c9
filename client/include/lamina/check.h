/* SPDX-License-Identifier: Apache-2.0 */
/* Checking and repairing a store. */
#pragma once

#include <lamina/common.h>

LAMINA_BEGIN_DECLS

#define LAMINA_FINDING_REPAIRED (UINT64_C(1) << 0)

/* One problem. Its strings are never NULL, and last until the callback returns. */
struct lamina_finding {
        uint64_t struct_size;
        uint64_t flags;
        uint64_t id;         /* of the layer, image or mount; 0 for none */
        const char *type;    /* one word, such as "record", "reference", "mount", "orphan" or "content" */
        const char *subject; /* a name, or a path in the store */
        const char *message; /* what is wrong; valid UTF-8 without control characters */
};

typedef void (*lamina_finding_fn)(void *userdata, const struct lamina_finding *finding);

#define LAMINA_CHECK_DEEP (UINT64_C(1) << 0)   /* also read layers' files, and images' configs */
#define LAMINA_CHECK_REPAIR (UINT64_C(1) << 1) /* mend what can be; never deletes a writable layer's data */

struct lamina_check_options {
        uint64_t struct_size;
        uint64_t flags;
        lamina_finding_fn finding; /* both are called on the caller's thread, and may be NULL */
        lamina_progress_fn progress;
        void *userdata;
};

struct lamina_check_result {
        uint64_t struct_size;
        uint64_t n_checked; /* layers, images, tags and mounts */
        uint64_t n_problems;
        uint64_t n_repaired; /* of those; the store is sound if the two are equal */
};

/*
 * Cleans up after dead clients, then compares the segment, the disk and the kernel's mounts. Other clients
 * may go on working. Returns 0 if the check ran to its end, whatever it found. What was repaired before a
 * cancellation stays repaired.
 */
LAMINA_API int lamina_check(lamina_store *store, const struct lamina_check_options *options,
                            struct lamina_check_result *result);

LAMINA_END_DECLS
