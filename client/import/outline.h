/* SPDX-License-Identifier: Apache-2.0 */
/* Bringing the metadata of one layer into the store, as an arriving layer; see content/arriving.h. */
#pragma once

#include "chunked/contents.h"
#include "core/entry.h"

struct outline_request {
        const char *name;    /* equal only for equal trees and files */
        struct bytes config; /* for an image's top layer, which is then pinned; else empty */
        const char *image;   /* a name to pull it by, which cannot move */
        uint64_t max_size;
        struct observer *observer;

        /* Called at most once, and only if no other process has made the layer. */
        int (*get_contents)(void *userdata, struct chunked_contents **ret);

        /* Gives 0 for a base layer. After about 100 ms of waiting it gives -EAGAIN, and is called again. */
        int (*get_parent)(void *userdata, slot_id *ret);
        void *userdata;
};

/* Gives a handle on the layer, new or not. -EOPNOTSUPP if the process that is making it has stalled. */
int outline_import(lamina_store *store, const struct outline_request *request, lamina_layer **ret);

/* Gives a handle on one that exists. -ENOENT sets no message. */
int outline_hold(lamina_store *store, const char *name, lamina_layer **ret);
