/* SPDX-License-Identifier: Apache-2.0 */
/* One repository on one server, a registry or its mirror. Threads may share it. */
#pragma once

#include "image/blob.h"
#include "image/reference.h"
#include "registry/auth.h"

#define MANIFEST_TYPES                                                                                       \
        MEDIA_OCI_INDEX ", " MEDIA_OCI_MANIFEST ", " MEDIA_DOCKER_INDEX ", " MEDIA_DOCKER_MANIFEST           \
                        ", */*;q=0.1"

struct endpoint {
        struct http_client client;
        struct auth auth;
        char *repository;         /* with a mirror's prefix */
        char *base;               /* the URL that "blobs/" and "manifests/" follow */
        const char *mirror_of;    /* NULL for the registry itself */
        atomic_bool given_up;     /* a mirror that failed is not asked again */
        atomic_bool base_is_open; /* its base URL has no challenge to give */
        atomic_bool one_range;    /* it does not serve several in one answer */
        struct endpoint *next;    /* to try if this one cannot help */
};

/* What an endpoint is made from. All of it outlives the endpoint. */
struct endpoint_setup {
        struct reference reference;
        struct lamina_registry_options options;
        struct observer *observer;
        bool push;
};

/* Parses the caller's arguments, and loads the libraries that a transfer needs. */
int endpoint_setup_init(struct endpoint_setup *setup, const char *image,
                        const struct lamina_registry_options *options);

/* Makes the mirrors that apply, for a pull, and then the registry itself. Contacts none. */
int endpoints_new(const struct endpoint_setup *setup, struct endpoint **ret);
void endpoints_freep(struct endpoint **endpoints);

/* Goes on to the next endpoint after the failure `result`, or returns that if there is none. */
int endpoint_fall_back(struct endpoint **endpoint, int result);

/* The URL of "`collection`/`name`" in the repository. */
int endpoint_url(const struct endpoint *endpoint, const char *collection, const char *name, char **ret);

/* As http_send(), and answers challenges. A URL on another site gets no credentials. */
int endpoint_send(struct endpoint *endpoint, const struct http_request *request, struct http_response **ret);
