/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Noticing that the store has got another segment. That can happen whenever no direct client is attached, as
 * while the service restarts, and nobody can write it into the old one, whose file may be gone.
 */
#pragma once

#include "core/store.h"

/* For `store->check_segment`. -ESTALE if the mapped segment is not the store's, or may not be. */
int rebuilt_check(const lamina_store *store);
