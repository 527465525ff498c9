/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The mixed workload. Workers create, label, write to, mount, seal and remove layers of their own, import and
 * remove images whose layers they all share, and take handles on one another's layers. Each notes in shared
 * memory what it is about to do and what was acknowledged, and is killed by a timer at a random instruction.
 */
#pragma once

#include "rig/audit.h"
#include "rig/image-workload.h"

#define N_WORKERS 4

struct workload;

/* $LAMINA_TEST_SEED chooses other calls and delays. */
struct workload *workload_new(void);

/* Most workers then work on images instead. */
void workload_extend(struct workload *workload, unsigned seed, struct image_workload *images);

void workload_prepare(struct world *world);

/* Replaces killed workers until `n_kills` have died. Each newcomer first verifies its predecessor's notes. */
void workload_run(struct workload *workload, struct world *world, unsigned n_kills);

/* With no worker running: the store is sound, and has all that was acknowledged and no other name. */
void workload_verify(struct workload *workload, struct world *world, bool rebooted);

unsigned workload_acknowledged(const struct workload *workload);
