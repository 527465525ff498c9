/* SPDX-License-Identifier: Apache-2.0 */
/* Options that name tags. These functions return 0 or an exit status. */
#pragma once

#include "laminactl.h"

/*
 * The library would refuse a bad tag too, but only when the work is done. The first of these needs no store,
 * and the second an open one.
 */
int option_check_commit_tag(const struct cli *cli);
int option_check_tags_are_no_layers(const struct cli *cli, const char *name);

/*
 * A library call takes one tag, the last --tag. These check the others before the call, and set them after it
 * on the image with the digest `image`.
 */
int extra_tags_check(struct cli *cli);
int extra_tags_set(const struct cli *cli, const char *image);

/* Each tag but that last one, without repeats. Start with `*cursor` at 0. */
const char *extra_tags_next(const struct cli *cli, size_t *cursor);
