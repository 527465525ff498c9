/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Keeping a stack of checkpoints' layers low. Each checkpoint adds one, also through forks and rollbacks.
 * When there are too many, a new checkpoint gets one layer in place of the topmost ones. Earlier checkpoints
 * keep theirs.
 */
#pragma once

#include "core/store.h"

/* Replaces `*top` by a layer that shows the same tree, if its stack is too high. */
int merge_if_high(lamina_layer **top, const struct lamina_checkpoint_options *options);
