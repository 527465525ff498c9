/* SPDX-License-Identifier: Apache-2.0 */
/* The latest time that a reproducible tar or config may carry. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define EPOCH_NONE INT64_MAX

/* The epoch that the caller gave, else $SOURCE_DATE_EPOCH, else EPOCH_NONE. */
int epoch_choose(bool given, uint64_t value, int64_t *ret);
