/* SPDX-License-Identifier: Apache-2.0 */
/*
 * An arriving layer stands in for a layer of an image that is being streamed. It has the shared form, with
 * all of its metadata and those of its files that have been fetched. Nothing has checked it against its
 * DiffID, so it has no ChainID. Nothing of it is flushed, so it is volatile, and so must its children be.
 *
 * The real layer is an ordinary import, which shares these files. Once the store has the image, the top one
 * of its arriving layers becomes an alias of the real one, and so all that walks a chain sees the real
 * layers. Only older mounts still use the arriving ones, which go with their last child.
 */
#pragma once

#include "core/entry.h"

/* Its name is this prefix and a key in hexadecimal. */
#define ARRIVING_PREFIX "arriving-"
#define ARRIVING_KEY_SIZE 16
#define ARRIVING_NAME_SIZE (sizeof(ARRIVING_PREFIX) + 2 * (size_t) ARRIVING_KEY_SIZE)

/* The label that says which image it was made for. */
#define ARRIVING_LABEL_IMAGE "lamina.image"

static inline bool layer_is_arriving(const struct entry *layer)
{
        return layer->record.flags & RECORD_ARRIVING;
}

/* For the writer of an image's top one. */
int arriving_make_top(lamina_store *store, slot_id id, struct bytes config);

/* Does the slow part of the first mount ahead of it. */
int arriving_flatten(lamina_store *store, slot_id top);

/* Whether the layer is, or lies on, an arriving one. If so, the second returns 1 with its image's config. */
bool arriving_is_base(const lamina_store *store, slot_id layer);
int arriving_read_config(const lamina_store *store, slot_id layer, char **ret, size_t *ret_size);

/*
 * Makes the top one an alias if the store has its image. Returns 1 if it is one, and -EILSEQ if refuted. Real
 * layers that were not imported from the arriving ones are first compared with them, which may refute it.
 */
int arriving_settle(lamina_store *store, slot_id top);

/* After a pull of its image: lets the top one go, and settles it only if someone still uses it. */
void arriving_retire(lamina_store *store, slot_id top);

/* Lets each one go whose image the store has. Those who still use one settle it themselves. */
void arriving_unpin_needless(lamina_store *store);

/* For whoever has found that its files do not give a DiffID. It is then of no further use. */
void arriving_refute(lamina_store *store, slot_id top);
int arriving_check_refuted(const lamina_store *store, slot_id top);

/* Tells those who wait that someone is, or is no longer, completing the image. */
void arriving_set_busy(lamina_store *store, slot_id top, bool busy);

/* Tells all who fetch in the background that a reader is waiting for a file; and how long ago that was. */
void arriving_note_miss(lamina_store *store, slot_id top);
uint64_t arriving_since_miss(const lamina_store *store, slot_id top);

/* Waits until all below any layer is whole. -ENODATA if nobody is completing it. `progress` may be NULL. */
int arriving_await(lamina_store *store, slot_id layer, lamina_progress_fn progress, void *userdata);

/* Gives that error, for the arriving layer `id`. */
int arriving_refuse_incomplete(const lamina_store *store, slot_id id);

/* For a call that needs a ChainID: -EINVAL, with advice, if the layer is an arriving one, and else 0. */
int arriving_refuse_stand_in(const lamina_store *store, slot_id id);
