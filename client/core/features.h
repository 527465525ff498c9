/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Turning on an incompatible feature while the store is in use. Clients look at the features only when they
 * attach, so none may be attached that does not know the feature. They can be told apart by their lock: the
 * first release holds byte 0 of the lock file, and later ones hold FEATURES_LOCK_LENGTH bytes.
 */
#pragma once

#include "core/store.h"

#define FEATURES_LOCK_LENGTH 2

/* -EBUSY while a client of the first release is attached. */
int features_refuse_first_release(const lamina_store *store);

/* Fails likewise. Once it has succeeded, no such client can attach. */
int features_enable(lamina_store *store, uint32_t feature);
