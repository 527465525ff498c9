/* SPDX-License-Identifier: Apache-2.0 */
#include "content/upper.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "base/io.h"
#include "content/cover.h"
#include "content/memory.h"
#include "content/size-limit.h"
#include "content/stack.h"
#include "content/unflushed.h"
#include "core/resolve.h"
#include "kernel/ext4.h"

static int make_upper(const lamina_store *store, const char *path, const char *lower)
{
        _cleanup_(inode_free) struct inode below = { 0 };
        _cleanup_close_ int fd = -EBADF;
        int r;

        r = cover_read_root(store, lower, &below)
                    ?: directory_make_member(store, path, lower ? below.entry.mode & 07777 : 0755);
        if (r < 0)
                return r;

        fd = directory_open(store->layers_fd, path);
        r = fd < 0 ? error_errno(fd, "cannot open it") : cover_apply(&below, fd);
        return r < 0 ? error_prefix(r, "its root") : 0;
}

int upper_prepare(lamina_store *store, slot_id id, const char *lower)
{
        const char *work = DIRECTORY_PATH(store, id, LAYER_WORK);
        unsigned marks = entry_marks(store, id);
        int r = 0;

        if (marks & MARK_PREPARED)
                return 0;

        if (!(marks & MARK_DIRECTORY) || faccessat(store->layers_fd, work, F_OK, AT_EACCESS) < 0) {
                r = directory_make(store, id);
                if (r >= 0)
                        r = make_upper(store, DIRECTORY_PATH(store, id, LAYER_TREE), lower);
                if (r >= 0)
                        r = directory_make_member(store, work, 0700);
        }

        if (r >= 0)
                entry_mark(store, id, MARK_PREPARED, 0);
        return r;
}

int upper_create_filesystem(lamina_store *store, slot_id id, const struct record *record)
{
        return (record->flags & RECORD_MEMORY ? memory_create : size_limit_create)(store, id, record);
}

void upper_locate(const lamina_store *store, slot_id id, const char *volume, struct upper_paths *ret)
{
        if (volume) {
                (void) snprintf(ret->tree, sizeof(ret->tree), "%s/" LAYER_TREE, volume);
                (void) snprintf(ret->work, sizeof(ret->work), "%s/" LAYER_WORK, volume);
        } else {
                directory_path(store, id, LAYER_TREE, ret->tree);
                directory_path(store, id, LAYER_WORK, ret->work);
        }
}

static int prepare(lamina_store *store, slot_id id)
{
        _cleanup_(stack_done) struct stack stack = { 0 };
        struct entry layer;
        int r;

        if (entry_marks(store, id) & MARK_PREPARED)
                return 0;

        r = entry_begin(store, id, OPERATION_MOUNT);
        if (r < 0)
                return r;

        /* Only now, since a rollback may have given it another parent. */
        r = resolve_id(store, id, true, &layer) ?: stack_of(store, &layer, &stack);
        if (r >= 0)
                r = upper_prepare(store, id, stack_top(&stack));
        entry_end(store, id);
        return r;
}

static int open_filesystem(const lamina_store *store, const struct entry *layer)
{
        return (layer->record.flags & RECORD_MEMORY ? memory_open : size_limit_open)(store, layer->view.id);
}

int upper_open(lamina_store *store, slot_id id, struct upper *upper)
{
        struct entry layer;
        int r;

        r = resolve_id(store, id, true, &layer);
        if (r < 0)
                return r;

        r = unflushed_verify(store, stack_base(&layer));
        if (r < 0)
                return r;

        if (layer.record.flags & RECORD_HAS_INIT)
                directory_path(store, id, LAYER_INIT, upper->init);

        if (!layer.record.size_limit) {
                directory_path(store, id, LAYER_TREE, upper->path);
                r = prepare(store, id);
                if (r != -EROFS)
                        return r;

                if (!directory_has(store, id, LAYER_WORK, S_IFDIR))
                        upper->path[0] = '\0';
                return 0;
        }

        upper->volume_fd = open_filesystem(store, &layer);
        if (upper->volume_fd < 0)
                return upper->volume_fd;

        upper->has_volume = true;
        (void) snprintf(upper->path, sizeof(upper->path), "/proc/self/fd/%d/" LAYER_TREE, upper->volume_fd);
        return 0;
}

void upper_done(struct upper *upper)
{
        if (upper->has_volume)
                closep(&upper->volume_fd);
}

static int measure_filesystem(const lamina_store *store, const struct entry *layer, struct tree_usage *ret)
{
        _cleanup_close_ int fd = open_filesystem(store, layer);
        struct statfs st;

        if (fd < 0)
                return fd;
        if (fstatfs(fd, &st) < 0)
                return error_errno(-errno, "cannot examine its filesystem");

        ret->size = (st.f_blocks - st.f_bfree) * st.f_bsize;
        ret->inodes = st.f_files - st.f_ffree - (layer->record.flags & RECORD_MEMORY ? 0 : EXT4_OWN_INODES);
        return 0;
}

int upper_usage(const lamina_store *store, const struct entry *layer, struct tree_usage *ret)
{
        int r;

        if (layer->record.size_limit)
                return measure_filesystem(store, layer, ret);

        r = tree_measure(store->layers_fd, DIRECTORY_PATH(store, layer->view.id, LAYER_TREE), ret);
        if (r == -ENOENT)
                *ret = (struct tree_usage){ 0 };
        return r < 0 && r != -ENOENT ? error_errno(r, "cannot measure its files") : 0;
}

int upper_flush(const lamina_store *store, slot_id id, const struct tree_usage *usage)
{
        _cleanup_close_ int fd = directory_open_member(store, id, LAYER_TREE);
        int r;

        if (fd < 0)
                return fd;

        r = tree_flush(fd, usage);
        if (r >= 0 && fsync(store->layers_fd) < 0)
                r = -errno;
        return r < 0 ? error_errno(r, "cannot flush its files") : 0;
}
