/* SPDX-License-Identifier: Apache-2.0 */
#include "content/convert.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "base/io.h"
#include "content/content.h"
#include "content/form.h"
#include "content/probe.h"
#include "content/rewrite.h"
#include "content/shared.h"
#include "content/unflushed.h"
#include "core/handle.h"
#include "core/heartbeat.h"
#include "shm/crash.h"
#include "shm/link.h"

struct candidate {
        slot_id id;
        int64_t rank;
        uint64_t size;
};

struct conversion {
        const struct lamina_convert_options *options;
        struct lamina_progress progress;
        uint64_t n_passed_over;
        uint64_t done, size; /* of the layers before this one, and of this one */
};

/* Whether the slot uses what it links to. If not, gives its id, or 0 where nothing above it can matter. */
static bool is_user(const lamina_store *store, uint32_t index, slot_id *ret)
{
        struct slot_view view;
        struct entry entry;
        bool held;

        *ret = 0;
        if (slot_peek(store->segment, index, &view) < 0 || view.state == SLOT_DYING)
                return false;

        /* Before the record, since a layer is marked as lasting under a handle, which may then go. */
        held = hold_any(store->segment, view.id);
        if (view.state != SLOT_READY || entry_peek(store, view.id, &entry) < 0)
                return true;

        *ret = view.id;
        if (entry_type(&entry) == RECORD_TAG)
                return false;
        return held || !record_is_content(&entry.record) || (entry.record.flags & RECORD_LASTING);
}

/*
 * Whether anyone may be reading the layer's files: through a handle, a mount, or directories that an engine
 * was given, of the layer itself or of one above it. An engine takes no handle, so each layer that was not
 * imported counts. Whoever comes later finds the layer's record as it is now.
 */
static int is_in_use(const lamina_store *store, slot_id id)
{
        _cleanup_(buffer_free) struct buffer pending = { 0 };

        if (is_user(store, slot_id_index(id), &id))
                return 1;

        for (size_t next = 0; id != 0; next += sizeof(id)) {
                for (uint32_t index = 0; (index = link_next(store->segment, id, index)) != 0;) {
                        slot_id above;

                        if (is_user(store, index, &above))
                                return 1;
                        if (above != 0 && !buffer_append(&pending, &above, sizeof(above)))
                                return error_oom();
                }
                id = next < pending.size ? *(const slot_id *) (pending.data + next) : 0;
        }
        return 0;
}

/* The rename takes the form away in one step. After a kill, the next attempt deletes the rest. */
static int delete_form(lamina_store *store, slot_id id, bool shared)
{
        const char *discarded = DIRECTORY_PATH(store, id, LAYER_DISCARDED);
        const int fd = store->layers_fd;
        int r;

        HEARTBEAT(store, id);
        r = tree_remove(fd, discarded, UINT64_MAX);
        if (r >= 0 &&
            renameat(fd, DIRECTORY_PATH(store, id, shared ? LAYER_SHARED : LAYER_TREE), fd, discarded) < 0 &&
            errno != ENOENT)
                r = -errno;
        if (r >= 0)
                r = directory_flush(fd, DIRECTORY_PATH(store, id, NULL));
        CRASH_POINT("form-discarded");

        if (r >= 0 && shared)
                r = directory_remove_data(store, DIRECTORY_PATH(store, id, NULL), UINT64_MAX);
        if (r >= 0 && !shared)
                r = tree_remove(fd, DIRECTORY_PATH(store, id, LAYER_DISPLACED), UINT64_MAX)
                            ?: tree_remove(fd, DIRECTORY_PATH(store, id, LAYER_REASSEMBLY), UINT64_MAX);
        if (r >= 0)
                r = tree_remove(fd, discarded, UINT64_MAX);
        return r < 0 ? error_errno(r, "cannot delete its files of the other form")
                     : rewrite_record(store, id, 0, 0);
}

static bool has_second_form(const lamina_store *store, const struct entry *layer)
{
        const slot_id id = layer->view.id;

        if (!layer->record.diff_id || (layer->record.flags & RECORD_DAMAGED))
                return false;
        if (form_exists(store, id, !form_is_shared(layer)) ||
            directory_has(store, id, LAYER_DISCARDED, S_IFDIR))
                return true;
        return form_is_shared(layer)
                       ? directory_has(store, id, LAYER_REASSEMBLY, S_IFREG)
                       : faccessat(store->layers_fd, SHARED_DATA_PATH(id), F_OK, AT_EACCESS) == 0;
}

/* Returns 1 if the second form must stay. */
static int tidy_layer(lamina_store *store, slot_id id)
{
        struct entry layer;
        int r;

        r = is_in_use(store, id) ?: entry_begin(store, id, OPERATION_UPDATE);
        if (r != 0)
                return r == -ENOENT ? 0 : r;

        r = entry_peek(store, id, &layer);
        if (r >= 0 && has_second_form(store, &layer))
                r = is_in_use(store, id) ?: delete_form(store, id, !form_is_shared(&layer));
        entry_end(store, id);
        return r;
}

int convert_tidy(lamina_store *store, uint64_t *ret_n_kept)
{
        struct entry layer;

        *ret_n_kept = 0;
        if (faccessat(store->root_fd, STORE_DATA, F_OK, AT_EACCESS) < 0)
                return 0;

        for (uint64_t cursor = 0; entry_next(store, RECORD_LAYER, &cursor, &layer);) {
                int r;

                if (!has_second_form(store, &layer))
                        continue;

                /* Where the shared form cannot be mounted, the next mount would only unpack it again. */
                r = form_is_shared(&layer) ? probe_store(store) : 1;
                if (r >= 0)
                        r = r > 0 ? tidy_layer(store, layer.view.id) : 1;
                if (r < 0)
                        return error_prefix(r, "the layer %s", layer.record.name);
                *ret_n_kept += r;
        }
        return 0;
}

static int on_progress(void *userdata, uint64_t done)
{
        struct conversion *conversion = userdata;
        const struct lamina_convert_options *options = conversion->options;
        HEARTBEAT_PAUSE();

        conversion->progress.done = conversion->done + (done < conversion->size ? done : conversion->size);
        return options->progress && options->progress(options->userdata, &conversion->progress) != 0
                       ? -ECANCELED
                       : 0;
}

/* An alias is made for an engine, which needs directories for good. And no shared layer may lie on one. */
static bool must_stay_directory(const lamina_store *store, const struct entry *layer)
{
        struct entry other;

        if (layer->record.parent != 0 && !(layer->record.flags & RECORD_OPAQUE_ROOT) &&
            entry_peek(store, layer->record.parent, &other) >= 0 && !form_is_shared(&other))
                return true;

        for (uint32_t index = 0; (index = link_next(store->segment, layer->view.id, index)) != 0;) {
                struct slot_view view;

                if (slot_peek(store->segment, index, &view) >= 0 && entry_peek(store, view.id, &other) >= 0 &&
                    other.record.source == layer->view.id)
                        return true;
        }
        return false;
}

/*
 * Files of the wanted form that are there already may be in use, and so stay unless they are damaged. Whoever
 * made them may not have flushed them.
 */
static int provide_form(lamina_store *store, const struct entry *layer, const struct rewrite *rewrite)
{
        const slot_id id = layer->view.id;

        if (form_exists(store, id, rewrite->to_shared)) {
                HEARTBEAT(store, id);
                const int r = content_verify_form(store, layer, rewrite->to_shared);

                if (r != -EBADMSG && r != -EIO && r != -EUCLEAN)
                        return r ?: content_flush_form(store, layer, rewrite->to_shared);
        }
        return rewrite_layer(store, id, rewrite);
}

/* Returns 1 if it has changed its form. */
static int convert_owned(lamina_store *store, slot_id id, bool to_shared, struct conversion *conversion)
{
        const struct rewrite rewrite = { id, !to_shared, to_shared, on_progress, conversion };
        struct entry layer;
        int r;

        r = entry_peek(store, id, &layer);
        if (r < 0 || form_is_shared(&layer) == to_shared)
                return r;
        if (to_shared && must_stay_directory(store, &layer)) {
                conversion->n_passed_over++;
                return 0;
        }

        r = provide_form(store, &layer, &rewrite);
        CRASH_POINT("form-added");
        return r < 0 ? r : rewrite_record(store, id, to_shared ? RECORD_SHARED : 0, RECORD_SHARED) ?: 1;
}

static int convert_kept(lamina_store *store, slot_id id, bool to_shared, struct conversion *conversion)
{
        int r = unflushed_verify(store, id) ?: entry_begin(store, id, OPERATION_IMPORT);

        if (r < 0)
                return r;

        r = convert_owned(store, id, to_shared, conversion);
        entry_end(store, id);
        return r;
}

/* Each layer's old form goes before the next layer's new one comes, so that little free space is needed. */
static int convert_candidate(lamina_store *store, slot_id id, bool to_shared, struct conversion *conversion)
{
        _cleanup_handle_ lamina_layer *handle = NULL;
        char name[LAMINA_DIGEST_SIZE];
        int r;

        r = handle_take(store, id, HOLD_HIDDEN, &handle);
        if (r < 0)
                return r == -ENOENT ? 0 : r;

        conversion->progress.subject = memcpy(name, handle->chain_id, sizeof(name));
        r = convert_kept(store, id, to_shared, conversion);
        handle_releasep(&handle);
        if (r > 0) {
                const int kept = tidy_layer(store, id);

                r = kept < 0 ? kept : r;
        }

        conversion->progress.subject = NULL;
        return r < 0 ? error_prefix(r, "the layer %s", name) : r;
}

static int compare_ranks(const void *a, const void *b)
{
        const struct candidate *x = a, *y = b;

        return (x->rank > y->rank) - (x->rank < y->rank);
}

/* In an order that never leaves a shared layer on a directory, which would have to be unpacked for a mount.
 */
static int list_candidates(const lamina_store *store, bool to_shared, struct buffer *list, uint64_t *ret_size)
{
        struct entry layer;

        for (uint64_t cursor = 0; entry_next(store, RECORD_LAYER, &cursor, &layer);) {
                const struct candidate candidate = { layer.view.id,
                                                     (to_shared ? 1 : -1) * (int64_t) layer.record.depth,
                                                     layer.record.size };

                if (!layer.record.diff_id || form_is_shared(&layer) == to_shared)
                        continue;
                if (layer.record.flags & RECORD_DAMAGED)
                        return error_set(-EBADMSG, "the layer %s is damaged (import it again, or remove it)",
                                         layer.record.name);
                if (!buffer_append(list, &candidate, sizeof(candidate)))
                        return error_oom();
                *ret_size += candidate.size;
        }

        if (list->size > 0)
                qsort(list->data, list->size / sizeof(struct candidate), sizeof(struct candidate),
                      compare_ranks);
        return 0;
}

int convert_store(lamina_store *store, const struct lamina_convert_options *options,
                  struct lamina_convert_result *result)
{
        struct conversion conversion = { options, .progress = { .struct_size = sizeof(conversion.progress),
                                                                .step = "convert" } };
        _cleanup_(buffer_free) struct buffer list = { 0 };
        const int to_shared = form_of_store(store);
        int r;

        /* A dead client's handles would count as users. One that cannot be cleaned up only keeps old files.
         */
        (void) lamina_store_reap(store);

        r = to_shared > 0 ? probe_shared_form() : to_shared;
        if (r >= 0)
                r = list_candidates(store, to_shared, &list, &conversion.progress.total);

        for (size_t at = 0; r >= 0 && at < list.size; at += sizeof(struct candidate)) {
                const struct candidate *candidate = (const void *) (list.data + at);

                conversion.size = candidate->size;
                r = convert_candidate(store, candidate->id, to_shared, &conversion);
                conversion.done += candidate->size;
                result->n_converted += r > 0;
        }
        if (r >= 0)
                r = convert_tidy(store, &result->n_remaining);
        result->n_remaining += conversion.n_passed_over;
        return r;
}
