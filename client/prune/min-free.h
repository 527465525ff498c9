/* SPDX-License-Identifier: Apache-2.0 */
/* The disk that cleans itself: evicting to keep the free space that the settings ask for. */
#pragma once

#include "core/settings.h"

/* One writer's, for one thread at a time. */
struct min_free {
        lamina_store *store;
        uint64_t settings[N_SETTINGS];
        uint64_t rest_until_usec; /* nothing could be evicted, and it is too soon to look again */
        bool spare_newest;
        unsigned n_evicted;
};

/* Reads the settings. One that is damaged counts as not set. */
void min_free_init(struct min_free *guard, lamina_store *store);

/*
 * Evicts so that `tar_size` more bytes of a tar can be unpacked without crossing the limits. Where that
 * cannot be done the writer goes on all the same, since the reserve is there to be used; but with half of it
 * gone, it first waits for what will soon be free. `tick` is called meanwhile, and only its negative result
 * is returned.
 */
int min_free_ensure(struct min_free *guard, uint64_t tar_size, int (*tick)(void *userdata), void *userdata);
