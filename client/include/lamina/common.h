/* SPDX-License-Identifier: Apache-2.0 */
/* Types and limits that all of liblamina's headers share. Include <lamina.h> instead. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
#define LAMINA_BEGIN_DECLS extern "C" {
#define LAMINA_END_DECLS }
#else
#define LAMINA_BEGIN_DECLS
#define LAMINA_END_DECLS
#endif

#define LAMINA_API __attribute__((visibility("default")))

LAMINA_BEGIN_DECLS

#define LAMINA_NAME_MAX 1024            /* bytes in a name or a tag */
#define LAMINA_KEYSPACE_MAX 63          /* bytes in a keyspace's name */
#define LAMINA_DIGEST_SIZE 72           /* "sha256:", 64 hex digits and a NUL */
#define LAMINA_PATH_SIZE 4096           /* a path and its NUL */
#define LAMINA_LABEL_MAX 65536          /* bytes in one label's key and value together */
#define LAMINA_LABELS_MAX (4 * 1048576) /* bytes in all labels of one layer or image */
#define LAMINA_DEPTH_MAX 500            /* lower layers under one mount: the kernel's limit */

typedef struct lamina_store lamina_store; /* safe to share between threads */
typedef struct lamina_layer lamina_layer; /* a handle: one reference */
typedef struct lamina_mountpoint lamina_mountpoint;

/* UTF-8 text. A key is not empty and has no control characters. */
struct lamina_label {
        const char *key;
        const char *value;
};

struct lamina_progress {
        uint64_t struct_size;
        const char *step;    /* one word, such as "unpack", "wait" or "download" */
        const char *subject; /* what the step works on, usually a digest; may be empty */
        uint64_t done;       /* bytes so far */
        uint64_t total;      /* 0 where unknown */

        /* Of a pull, so far, over all its layers' blobs: bytes that it received, and that it did not need. */
        uint64_t downloaded_bytes;
        uint64_t spared_bytes;
};

/*
 * Slow calls report through these, from any thread but one call at a time. Progress is reported at least
 * every 200 ms, also while the call waits. A non-zero result cancels: the call undoes its work and returns
 * -ECANCELED.
 */
typedef int (*lamina_progress_fn)(void *userdata, const struct lamina_progress *progress);
typedef void (*lamina_warning_fn)(void *userdata, const char *message);

/* This thread's last failure, with its cause and subject. Valid UTF-8 without control characters. */
LAMINA_API const char *lamina_last_error(void);

/* The negative errno that goes with that message, or 0 before any failure. */
LAMINA_API int lamina_last_error_code(void);

/* The library's version, such as "1.0.0". */
LAMINA_API const char *lamina_version(void);

LAMINA_END_DECLS
