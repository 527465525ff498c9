/* SPDX-License-Identifier: Apache-2.0 */
/* The disk that cleans itself: evicting to keep the free space that the settings ask for. */
#pragma once

#include "prune/settings.h"

/* One writer's, for one thread at a time. */
struct room {
        lamina_store *store;
        uint64_t settings[N_SETTINGS];
        uint64_t rest_until_usec; /* nothing could be evicted, and it is too soon to look again */
        bool spare_newest;
        unsigned n_evicted;
};

/* Reads the settings. One that is damaged counts as not set. */
void room_init(struct room *room, lamina_store *store);

/*
 * Evicts so that `tar_size` more bytes of a tar can be unpacked without crossing the limits. Where that
 * cannot be done the writer goes on all the same, since the reserve is there to be used; but with half of it
 * gone, it first waits for what will soon be free. `tick` is called meanwhile, and only its negative result
 * is returned.
 */
int room_make(struct room *room, uint64_t tar_size, int (*tick)(void *userdata), void *userdata);
