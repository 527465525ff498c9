/* SPDX-License-Identifier: Apache-2.0 */
/* Writing the manifest of a stored image: the one that it came as, or one that differs as little as it can.
 */
#pragma once

#include "image/manifest.h"

/* Two sets of media types say the same. Docker's has no annotations and no zstd. */
enum dialect {
        DIALECT_OCI,
        DIALECT_DOCKER,
};

/* That of the manifest that it came as, else OCI's. */
enum dialect manifest_dialect(const struct manifest *manifest);

/* `layers` stand in for its own, and each has a digest, a size and a media type. */
int manifest_write(const struct manifest *manifest, const struct manifest_layer *layers, enum dialect dialect,
                   struct document *ret);
