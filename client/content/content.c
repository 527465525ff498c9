/* SPDX-License-Identifier: Apache-2.0 */
#include "content/content.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/tree.h"
#include "core/directory.h"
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

int content_write_tar(const lamina_store *store, slot_id id, struct sink *sink)
{
        _cleanup_close_ int fd = directory_open_member(store, id, NULL);

        return fd < 0 ? fd : reassemble(fd, sink);
}

int content_tar_size(const lamina_store *store, slot_id id, uint64_t *ret)
{
        _cleanup_close_ int fd = directory_open_member(store, id, NULL);
        _cleanup_(reassembly_reader_freep) struct reassembly_reader *reader = NULL;
        struct reassembly_item item = { 0 };
        int r;

        r = fd < 0 ? fd : reassembly_reader_new(fd, &reader);
        while (r >= 0 && item.type != ITEM_TAR_END && item.type != ITEM_END)
                r = reassembly_read(reader, &item);

        *ret = item.a;
        return r >= 0 && item.type == ITEM_TAR_END ? 0 : -EBADMSG;
}

int content_verify(lamina_store *store, slot_id id)
{
        _cleanup_close_ int fd = -EBADF;
        struct entry entry;
        int r;

        r = entry_peek(store, id, &entry);
        if (r < 0 || !entry.record.diff_id)
                return r;

        fd = directory_open_member(store, id, NULL);
        r = fd < 0 ? fd : reassemble_verify(fd, entry.record.diff_id, store->rootless);
        return r == -ENOENT || r == -ENOTDIR || r == -ELOOP ? -EBADMSG : r;
}

bool content_is_present(const lamina_store *store, slot_id id)
{
        return faccessat(store->layers_fd, DIRECTORY_PATH(store, id, LAYER_TREE), F_OK, AT_EACCESS) == 0;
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

const char *content_missing(const lamina_store *store, const struct entry *layer)
{
        if (needs_tree(store, layer) && !directory_has(store, layer->view.id, LAYER_TREE, S_IFDIR))
                return LAYER_TREE;
        if (layer->record.kind == LAMINA_KIND_ACTIVE && layer->record.size_limit &&
            !directory_has(store, layer->view.id, LAYER_VOLUME, S_IFREG))
                return LAYER_VOLUME;
        if (layer->record.diff_id && !directory_has(store, layer->view.id, LAYER_REASSEMBLY, S_IFREG))
                return LAYER_REASSEMBLY;
        if (layer->record.kind != LAMINA_KIND_COMMITTED && (layer->record.flags & RECORD_HAS_INIT) &&
            !directory_has(store, layer->view.id, LAYER_INIT, S_IFDIR))
                return LAYER_INIT;
        return NULL;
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
        return has_member(store, name, LAYER_TREE) ? CONTENT_COMMITTED : CONTENT_NONE;
}

bool content_is_imported(const lamina_store *store, const char *name)
{
        return has_member(store, name, LAYER_REASSEMBLY);
}

int content_flush(lamina_store *store, const struct entry *entry)
{
        _cleanup_close_ int fd = directory_open_member(store, entry->view.id, NULL);
        int r;

        if (fd < 0)
                return fd;

        r = tree_flush(fd, &(struct tree_usage){ entry->record.disk_size ?: entry->record.size,
                                                 entry->record.inodes });
        return r < 0 ? error_errno(r, "cannot flush the layer %s", entry->record.name) : 0;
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
