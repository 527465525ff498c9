/* SPDX-License-Identifier: Apache-2.0 */
/* The requests of a push that concern manifests and indexes. `name` is a tag or a digest. */
#pragma once

#include "image/document.h"
#include "registry/endpoint.h"

enum manifest_presence {
        MANIFEST_ABSENT, /* or the registry will not say */
        MANIFEST_PRESENT,
        MANIFEST_IS_INDEX,
};

/* Returns what the repository has under that name. */
int upload_probe_manifest(struct endpoint *endpoint, const char *name);

/* -EMEDIUMTYPE for a refusal that may be meant for its media types. */
int upload_manifest(struct endpoint *endpoint, const struct document *manifest, const char *name);
