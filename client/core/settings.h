/* SPDX-License-Identifier: Apache-2.0 */
/* The store's durable settings: a text file with one "name=decimal" a line, replaced as a whole. */
#pragma once

#include "core/store.h"

enum setting {
        SETTING_MIN_FREE_BYTES,
        SETTING_MIN_FREE_INODES,
        SETTING_PULL_GRACE_USEC,
        SETTING_LAYER_FORM, /* counts only in a store that may have shared layers; see content/form.h */
        SETTING_COMMIT_GRACE_USEC,
        N_SETTINGS,
};

/* Fills all of `values` even after a failure: a setting that cannot be read has its default. */
int settings_load(const lamina_store *store, uint64_t values[static N_SETTINGS]);

/* Checks the store, and returns the setting of that name. */
int settings_find(const lamina_store *store, const char *name);

int settings_set(lamina_store *store, enum setting setting, uint64_t value);
