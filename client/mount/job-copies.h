/* SPDX-License-Identifier: Apache-2.0 */
/*
 * A job's mount namespace begins with a copy of every mount. Where propagation is private, an unmount does
 * not reach that copy, and it would keep the layer's superblock alive for as long as a job runs that never
 * used it.
 */
#pragma once

#include "core/store.h"

/*
 * For the owner of a layer that has no mounts on record: detaches the copies of its last overlay that jobs
 * began with, as shared propagation would have. What a job has mounted or bound itself stays. Sets no
 * message.
 */
void job_copies_detach(lamina_store *store, slot_id layer);
