/* SPDX-License-Identifier: Apache-2.0 */
/* A rootless store's files have the right owners only as seen through the id maps that they were written
 * with. */
#pragma once

#include "core/store.h"

/* Before attaching: keeps root out of a user's store, where it would leave files that they cannot use. */
int owners_check_user(const lamina_store *store, uid_t table_owner);

/* After attaching: refuses maps that have changed, other than by gaining ranges, and records those that have.
 */
int owners_check_maps(const lamina_store *store);
