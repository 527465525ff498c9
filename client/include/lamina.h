/* SPDX-License-Identifier: Apache-2.0 */
/*
 * liblamina: a container layer store that many processes use at once, through shared memory.
 *
 * Calls return 0 or a negative errno, and leave their `ret` arguments untouched on failure;
 * lamina_last_error() then gives the cause. The *_next() iterators return 1 for an item and 0 at the end.
 * The library never prints, exits or installs signal handlers.
 *
 * Every struct that has a `struct_size` may grow in a later release: set that member to the struct's
 * sizeof, and zero what you do not use. An `options` argument may always be NULL.
 */
#pragma once

#include <lamina/bus.h>
#include <lamina/change.h>
#include <lamina/check.h>
#include <lamina/checkpoint.h>
#include <lamina/common.h>
#include <lamina/form.h>
#include <lamina/image.h>
#include <lamina/import.h>
#include <lamina/layer.h>
#include <lamina/monitor.h>
#include <lamina/mount.h>
#include <lamina/prune.h>
#include <lamina/registry.h>
#include <lamina/snapshot.h>
#include <lamina/store.h>
#include <lamina/stream.h>
#include <lamina/transfer.h>
