/* SPDX-License-Identifier: Apache-2.0 */
/* Telling an image archive from a layer tar by the entries, early enough that a layer need not be spooled. */
#pragma once

#include "image/bundle.h"

struct detection {
        bool can_seek;      /* so passing over a large file costs nothing */
        bool image_files;   /* there are names that only image archives use */
        uint64_t n_leading; /* entries before the first of those */
        uint64_t n_strays;  /* entries that image tools do not write */
        uint64_t stray_size;
};

/* `path` is clean. Returns whether the tar is a layer, whatever follows. */
bool detect_add(struct detection *detection, const char *path, const struct tar_entry *entry);

/* At the end of the tar: 1 for an image archive, be it a broken one; 0 for a layer. */
int detect_finish(const struct detection *detection, struct bundle *bundle);
