/* SPDX-License-Identifier: Apache-2.0 */
/* What a descriptor to load from holds, and how to get at it. */
#pragma once

#include "image/bundle.h"
#include "image/spool.h"
#include "tar/decompress.h"

struct input {
        struct source layer; /* a layer tar from its start, where `rewound` is false */
        bool is_image;
        bool rewound; /* the descriptor is a file and stands where it stood, so nothing was lost by looking */
        struct bundle bundle;

        /* A pipe or a compressed file gives its bytes once, so what was read of it is kept. */
        struct fd_source raw;
        struct decompressor *decompressor;
        struct spool spool;
        struct slice replay;
};

/* Reads an image archive to its end, and of a layer tar as little as it takes to know. */
int input_open(struct input *input, lamina_store *store, int fd, const struct lamina_load_options *options,
               struct observer *observer);

/* Call it whatever input_open() gave. */
void input_done(struct input *input);
