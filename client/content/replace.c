/* SPDX-License-Identifier: Apache-2.0 */
/* Healing: giving a damaged layer the files of a fresh copy. It keeps its form, whichever the copy has. */
#include "base/tree.h"
#include "content/content.h"
#include "content/form.h"
#include "content/rewrite.h"
#include "core/directory.h"
#include "core/handle.h"

static int replace_form(lamina_store *store, slot_id id, slot_id fresh, bool shared)
{
        const struct rewrite rewrite = { .source = fresh,
                                         .from_shared = form_exists(store, fresh, true),
                                         .to_shared = shared };

        /* A shared copy's stubs name the copy, so it cannot just be moved in. */
        return rewrite.from_shared || shared ? rewrite_layer(store, id, &rewrite)
                                             : rewrite_take_tree(store, id, fresh);
}

int content_replace(lamina_store *store, slot_id id, slot_id fresh, bool fresh_is_flushed)
{
        _cleanup_close_ int fd = -EBADF;
        struct entry layer;
        int r;

        r = entry_peek(store, id, &layer) ?: directory_make(store, id);
        if (r >= 0)
                r = fd = directory_open_member(store, fresh, NULL);
        if (r < 0)
                return r;

        /* The layer may count as flushed, whatever this import asked for. */
        r = fresh_is_flushed ? 0 : tree_flush(fd, &(struct tree_usage){ 0 });
        if (r < 0)
                return error_errno(r, "cannot flush the damaged layer's new files");

        r = rewrite_take_spare_record(store, id, fresh)
                    ?: replace_form(store, id, fresh, form_is_shared(&layer));
        if (r >= 0 && form_is_shared(&layer) && form_exists(store, id, false) &&
            content_verify_form(store, &layer, false) < 0)
                r = replace_form(store, id, fresh, false);
        return r;
}

static void clear_if_sound(lamina_store *store, slot_id id)
{
        _cleanup_handle_ lamina_layer *handle = NULL;

        if (handle_take(store, id, HOLD_HIDDEN, &handle) < 0 || entry_begin(store, id, OPERATION_CHECK) < 0)
                return;

        if (content_verify(store, id) >= 0)
                (void) content_set_flags(store, id, 0, RECORD_DAMAGED);
        entry_end(store, id);
}

void content_clear_healed(lamina_store *store)
{
        struct entry layer;

        for (uint64_t cursor = 0; entry_next(store, RECORD_LAYER, &cursor, &layer);)
                if (form_is_shared(&layer) && (layer.record.flags & RECORD_DAMAGED))
                        clear_if_sound(store, layer.view.id);
}
