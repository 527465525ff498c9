/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Landmarks: the few slots, such as images and tags among a million layers, that must be found without
 * reading all the others. A slot keeps its mark after it is freed, so readers check what they find.
 */
#pragma once

#include "shm/segment.h"

/* For the slot's owner, before it publishes the slot. */
void landmark_set(struct segment *segment, slot_id id, bool is_landmark);

/* The lowest index of a landmark from `first` on, or 0. */
uint32_t landmark_next(const struct segment *segment, uint32_t first);
