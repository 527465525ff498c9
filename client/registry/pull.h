/* SPDX-License-Identifier: Apache-2.0 */
/* The steps of a pull, which a stream takes too. */
#pragma once

#include "core/store.h"
#include "image/manifest.h"
#include "registry/endpoint.h"

struct puller {
        struct origin origin;
        lamina_store *store;
        const struct endpoint_setup *setup;
        const struct lamina_pull_options *options;
        struct endpoint *endpoints;
};

/* Contacts nobody. The arguments outlive it, and it can be freed whatever the result. */
int puller_init(struct puller *puller, lamina_store *store, const struct endpoint_setup *setup,
                const struct lamina_pull_options *options);

/* Also adds what it has done to the store's counters. */
void puller_done(struct puller *puller, bool succeeded);

/* Fetches the manifest and the config. */
int puller_resolve(struct puller *puller, struct manifest **ret);

/* Does the rest, and may be repeated after a failure. `ret` is as for lamina_pull(). */
int puller_install(struct puller *puller, const struct manifest *image, lamina_layer **ret);
