/* SPDX-License-Identifier: Apache-2.0 */
/* Telling the user of the image that a commit or a checkpoint has made. */
#pragma once

#include "laminactl.h"

/* Sets the other --tag options, and prints the result. Returns an exit status. */
int made_image_finish(struct cli *cli, const lamina_layer *top, uint64_t image_id);

void made_image_write_json(const lamina_layer *top, const struct lamina_image_info *image);
