/* SPDX-License-Identifier: Apache-2.0 */
/* What the stand-ins for calls on layers share. */
#pragma once

#include "remote/job.h"
#include "remote/remote.h"
#include "remote/request.h"

/* Begins a method whose first argument is a ref, and leaves that empty, for an option "id" to follow. */
static inline void request_begin_by_id(struct request *request, const lamina_store *store, const char *member)
{
        request_begin(request, store->remote, member);
        request_text(request, "ref", NULL);
}

/*
 * Makes the object for the handle that the service now holds for us, of the layer in a job's results. `ret`
 * may be NULL if it holds none.
 */
int remote_adopt_result(lamina_store *store, const struct reply *results, lamina_layer **ret);

/* The same for the layer at an object path, which the service `holder` holds for us. */
int remote_adopt(lamina_store *store, const char *holder, const char *path, lamina_layer **ret);

/* Runs a job that makes an image of a layer, as job_run() does. Either result may be NULL. */
int remote_make_image(lamina_store *store, struct request *request, const struct job_callbacks *callbacks,
                      lamina_layer **ret, uint64_t *ret_image_id);
