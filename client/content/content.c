/* SPDX-License-Identifier: Apache-2.0 */
#include "content/content.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/tree.h"
#include "content/form.h"
#include "content/shared.h"
#include "core/event.h"
#include "unpack/reassembly-record.h"
#include "unpack/unpack.h"

int content_chain_next(const lamina_store *store, slot_id *id, struct entry *ret)
{
        if (*id == 0)
                return 0;

        do {
                if (entry_peek(store, *id, ret) < 0)
                        return -ENOENT;
                if (ret->record.flags & RECORD_DAMAGED)
                        return -EBADMSG;
                *id = ret->record.source ?: ret->record.parent;
        } while (ret->record.source);

        return 1;
}

static bool is_shared(const lamina_store *store, slot_id id)
{
        struct entry layer;

        return entry_peek(store, id, &layer) >= 0 && form_is_shared(&layer);
}

int content_write_tar_of_form(const lamina_store *store, slot_id id, bool shared, struct sink *sink)
{
        _cleanup_close_ int fd = -EBADF;

        if (shared)
                return shared_write_tar(store, id, sink);

        fd = directory_open_member(store, id, NULL);
        return fd < 0 ? fd : reassemble(fd, sink);
}

int content_write_tar(const lamina_store *store, slot_id id, struct sink *sink)
{
        return content_write_tar_of_form(store, id, is_shared(store, id), sink);
}

int content_tar_size(const lamina_store *store, slot_id id, uint64_t *ret)
{
        _cleanup_close_ int fd = directory_open_member(store, id, is_shared(store, id) ? LAYER_SHARED : NULL);
        _cleanup_(reassembly_reader_freep) struct reassembly_reader *reader = NULL;
        struct reassembly_item item = { 0 };
        int r;

        r = fd < 0 ? fd : reassembly_reader_new(fd, &reader);
        while (r >= 0 && item.type != ITEM_TAR_END && item.type != ITEM_END)
                r = reassembly_read(reader, &item);

        *ret = item.a;
        return r >= 0 && item.type == ITEM_TAR_END ? 0 : -EBADMSG;
}

int content_verify_form(const lamina_store *store, const struct entry *layer, bool shared)
{
        _cleanup_close_ int fd = -EBADF;
        int r;

        if (shared) {
                r = shared_verify(store, layer->view.id, layer->record.diff_id);
        } else {
                fd = directory_open_member(store, layer->view.id, NULL);
                r = fd < 0 ? fd : reassemble_verify(fd, layer->record.diff_id, store->rootless);
        }
        return r == -ENOENT || r == -ENOTDIR || r == -ELOOP ? -EBADMSG : r;
}

/* A shared layer's unpacked tree is in use too. Files that a conversion has left behind get no new users. */
int content_verify(lamina_store *store, slot_id id)
{
        struct entry layer;
        int r;

        r = entry_peek(store, id, &layer);
        if (r < 0 || !layer.record.diff_id)
                return r;

        r = content_verify_form(store, &layer, form_is_shared(&layer));
        if (r < 0 || !form_is_shared(&layer) || !form_exists(store, id, false))
                return r;

        r = content_verify_form(store, &layer, false);
        return r < 0 ? error_prefix(r, "its unpacked tree") : 0;
}

bool content_is_present(const lamina_store *store, slot_id id)
{
        return is_shared(store, id) ? !shared_missing(store, id, (char[DIRECTORY_PATH_SIZE]){ 0 })
                                    : form_exists(store, id, false);
}

/* An active layer gets its directories when it first needs them, and `work` vouches for its tree. */
static bool needs_tree(const lamina_store *store, const struct entry *layer)
{
        if (layer->record.kind == LAMINA_KIND_COMMITTED)
                return layer->record.source == 0 && layer->record.size_limit == 0;

        return layer->record.kind == LAMINA_KIND_ACTIVE && layer->record.size_limit == 0 &&
               ((entry_marks(store, layer->view.id) & MARK_PREPARED) ||
                directory_has(store, layer->view.id, LAYER_WORK, S_IFDIR));
}

static const char *missing_member(const lamina_store *store, const struct entry *layer)
{
        if (needs_tree(store, layer) && !directory_has(store, layer->view.id, LAYER_TREE, S_IFDIR))
                return LAYER_TREE;
        if (layer->record.kind == LAMINA_KIND_ACTIVE && layer->record.size_limit &&
            !(layer->record.flags & RECORD_MEMORY) &&
            !directory_has(store, layer->view.id, LAYER_VOLUME, S_IFREG))
                return LAYER_VOLUME;
        if (layer->record.diff_id && !directory_has(store, layer->view.id, LAYER_REASSEMBLY, S_IFREG))
                return LAYER_REASSEMBLY;
        if (layer->record.kind != LAMINA_KIND_COMMITTED && (layer->record.flags & RECORD_HAS_INIT) &&
            !directory_has(store, layer->view.id, LAYER_INIT, S_IFDIR))
                return LAYER_INIT;
        return NULL;
}

bool content_missing(const lamina_store *store, const struct entry *layer,
                     char ret[static DIRECTORY_PATH_SIZE])
{
        const char *member;

        if (form_is_shared(layer))
                return shared_missing(store, layer->view.id, ret);

        member = missing_member(store, layer);
        return member && directory_path(store, layer->view.id, member, ret);
}

static bool has_member(const lamina_store *store, const char *name, const char *member)
{
        char path[2 * NAME_MAX];

        (void) snprintf(path, sizeof(path), "%s/%s", name, member);
        return faccessat(store->layers_fd, path, F_OK, AT_EACCESS | AT_SYMLINK_NOFOLLOW) == 0;
}

enum content_guess content_guess(const lamina_store *store, const char *name)
{
        if (has_member(store, name, LAYER_WORK))
                return CONTENT_WRITABLE;
        return has_member(store, name, LAYER_TREE) || has_member(store, name, LAYER_SHARED)
                       ? CONTENT_COMMITTED
                       : CONTENT_NONE;
}

bool content_guess_shared(const lamina_store *store, slot_id id)
{
        char name[17];

        (void) snprintf(name, sizeof(name), "%" PRIx64, id);
        return has_member(store, name, LAYER_SHARED);
}

bool content_is_imported(const lamina_store *store, const char *name)
{
        return has_member(store, name, LAYER_REASSEMBLY) || has_member(store, name, LAYER_SHARED);
}

int content_flush_form(lamina_store *store, const struct entry *entry, bool shared)
{
        const struct tree_usage usage = { entry->record.disk_size ?: entry->record.size,
                                          entry->record.inodes };
        _cleanup_close_ int fd = directory_open_member(store, entry->view.id, NULL), data_fd = -EBADF;
        int r = fd;

        if (r >= 0 && shared)
                r = data_fd = shared_open_data(store, entry->view.id);
        if (r < 0)
                return r;

        /* A reboot may have taken its part of the donor index, which was not flushed either. */
        r = data_fd >= 0 ? shared_offer(store, entry->view.id, true) : 0;
        if (r < 0)
                return error_prefix(r, "cannot flush the layer %s", entry->record.name);

        r = data_fd >= 0 ? shared_flush(fd, data_fd, &usage) : tree_flush(fd, &usage);
        return r < 0 ? error_errno(r, "cannot flush the layer %s", entry->record.name) : 0;
}

int content_flush(lamina_store *store, const struct entry *entry)
{
        return content_flush_form(store, entry, form_is_shared(entry));
}

int content_set_flags(lamina_store *store, slot_id id, uint32_t set, uint32_t clear)
{
        ENTRY(entry);
        int r;

        r = entry_load(store, id, &entry);
        if (r < 0 || ((entry.record.flags & ~clear) | set) == entry.record.flags)
                return r;

        entry.record.flags = (entry.record.flags & ~clear) | set;
        r = entry_update(store, id, &entry.record, entry.view.flags);
        if (r >= 0 && entry_shows(&entry))
                event_emit(store, LAMINA_EVENT_CHANGED, id, &entry.record);
        return r;
}
