/* SPDX-License-Identifier: Apache-2.0 */
#include "content/relink.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#include "content/form.h"
#include "content/shared.h"
#include "core/handle.h"
#include "dedup/data-files.h"

/* A file that was meant to have the content with `key`. Both must match, so no sound file is replaced. */
struct bad_file {
        uint64_t key;
        uint64_t inode;
        uint64_t number; /* of the good one */
};

struct relinking {
        lamina_store *store;
        int good_fd;
        struct buffer bad; /* sorted */
};

static int compare_keys(const void *a, const void *b)
{
        const struct bad_file *x = a, *y = b;

        return (x->key > y->key) - (x->key < y->key);
}

static int compare_files(const void *a, const void *b)
{
        const struct bad_file *x = a, *y = b;

        return compare_keys(a, b) ?: (x->inode > y->inode) - (x->inode < y->inode);
}

static const struct bad_file *find(const struct relinking *relinking, const struct bad_file *wanted,
                                   int (*compare)(const void *, const void *))
{
        return bsearch(wanted, relinking->bad.data, relinking->bad.size / sizeof(*wanted), sizeof(*wanted),
                       compare);
}

static int list_bad(struct relinking *relinking, int old_fd, slot_id fresh)
{
        _cleanup_free_ struct file_row *rows = NULL;
        size_t n_rows = 0;
        int r;

        r = shared_read_table(relinking->store, fresh, &rows, &n_rows);
        for (size_t i = 0; r >= 0 && i < n_rows; i++) {
                struct stat old, good;

                if (fstatat(old_fd, DATA_NAME(i + 1), &old, AT_SYMLINK_NOFOLLOW) == 0 && old.st_nlink > 1 &&
                    fstatat(relinking->good_fd, DATA_NAME(i + 1), &good, 0) == 0 &&
                    old.st_ino != good.st_ino &&
                    !buffer_append(&relinking->bad, &(struct bad_file){ rows[i].key, old.st_ino, i + 1 },
                                   sizeof(struct bad_file)))
                        r = error_oom();
        }

        if (r >= 0 && relinking->bad.size > 0)
                qsort(relinking->bad.data, relinking->bad.size / sizeof(struct bad_file),
                      sizeof(struct bad_file), compare_files);
        return r;
}

static int relink_file(const struct relinking *relinking, int data_fd, const char *name, uint64_t key)
{
        const struct bad_file *bad = NULL;
        _cleanup_close_ int fd = -EBADF;
        struct stat st;
        int r;

        if (fstatat(data_fd, name, &st, AT_SYMLINK_NOFOLLOW) == 0)
                bad = find(relinking, &(struct bad_file){ .key = key, .inode = st.st_ino }, compare_files);
        if (!bad)
                return 0;

        fd = openat(relinking->good_fd, DATA_NAME(bad->number), O_RDONLY | O_CLOEXEC);
        r = fd < 0 ? -errno : data_file_replace(fd, relinking->good_fd, data_fd, name);

        /* Equal files are also kept apart because one has all the links that it can have. */
        return r < 0 && r != -EMLINK ? r : 1;
}

/* A layer that has more damage than this is left for its own healing. */
static int relink_layer(const struct relinking *relinking, slot_id id)
{
        _cleanup_handle_ lamina_layer *handle = NULL;
        _cleanup_free_ struct file_row *rows = NULL;
        _cleanup_close_ int data_fd = -EBADF;
        bool changed = false;
        size_t n_rows = 0;

        if (handle_take(relinking->store, id, HOLD_HIDDEN, &handle) < 0 ||
            shared_read_table(relinking->store, id, &rows, &n_rows) < 0)
                return 0;
        data_fd = shared_open_data(relinking->store, id);

        for (size_t i = 0; data_fd >= 0 && i < n_rows; i++) {
                const int r = find(relinking, &(struct bad_file){ .key = rows[i].key }, compare_keys)
                                      ? relink_file(relinking, data_fd, DATA_NAME(i + 1), rows[i].key)
                                      : 0;

                if (r < 0)
                        return r;
                changed |= r > 0;
        }
        return changed && fsync(data_fd) < 0 ? -errno : 0;
}

int relink_others(lamina_store *store, slot_id id, slot_id fresh)
{
        _cleanup_close_ int old_fd = shared_open_data(store, id), good_fd = shared_open_data(store, fresh);
        struct relinking relinking = { store, good_fd, { 0 } };
        struct entry other;
        int r;

        r = good_fd < 0 ? good_fd : old_fd < 0 ? 0 : list_bad(&relinking, old_fd, fresh);
        for (uint64_t cursor = 0;
             r >= 0 && relinking.bad.size > 0 && entry_next(store, RECORD_LAYER, &cursor, &other);)
                if (form_is_shared(&other) && other.view.id != id) {
                        r = relink_layer(&relinking, other.view.id);
                        if (r < 0)
                                r = error_errno(r, "cannot mend the layer %s, which shares its files",
                                                other.record.name);
                }

        buffer_free(&relinking.bad);
        return r;
}
