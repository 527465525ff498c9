/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The label lamina.keep belongs to what the user named. It is always on the image, where eviction looks, also
 * that of the first release. RECORD_KEEPS says why it is there:
 *
 *      on a tag        it was given to this name, and goes along when the tag moves
 *      on the image    it was given to the digest, and stays
 *      on neither      that is not known, so it stays, and a tag that moves takes a copy along
 *
 * Each step errs towards keeping, so a kill leaves at worst one label too many.
 */
#pragma once

#include "core/entry.h"

/* For the owner of a tag that is about to move to `next`. Updates the flags in `tag`, for the caller to
 * write. */
int keep_follow_tag(lamina_store *store, struct record *tag, slot_id next);

/*
 * For the owner of a tag that has just got RECORD_KEEPS on the image `id`. Until then keep_release() may have
 * taken the label off, for another tag. This puts it back.
 */
int keep_confirm(lamina_store *store, slot_id id, const char *value);

/* After a tag with RECORD_KEEPS has left the image: takes the label off, unless another needs it. */
void keep_release(lamina_store *store, slot_id id);

/* For the owner of a tag or an image. */
int keep_set_named(lamina_store *store, slot_id id, bool named);
