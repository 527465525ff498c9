/* SPDX-License-Identifier: Apache-2.0 */
#include "content/sharing.h"

#include "content/shared.h"

#define FIRST_SLOTS 1024 /* a power of two */

void sharing_done(struct sharing *sharing)
{
        buffer_free(&sharing->files);
        free(TAKE_PTR(sharing->by_inode));
}

static size_t count_files(const struct sharing *sharing)
{
        return sharing->files.size / sizeof(struct counted_file);
}

static uint32_t *slot_of(const struct sharing *sharing, uint64_t inode)
{
        size_t i = inode * UINT64_C(0x9e3779b97f4a7c15) >> 32;

        for (;; i++) {
                uint32_t *slot = &sharing->by_inode[i & (sharing->n_slots - 1)];

                if (*slot == 0 || sharing_file(sharing, *slot - 1)->inode == inode)
                        return slot;
        }
}

static int make_room(struct sharing *sharing, size_t n_more)
{
        size_t n_slots = sharing->n_slots ?: FIRST_SLOTS;
        uint32_t *slots;

        while (n_slots < 2 * (count_files(sharing) + n_more))
                n_slots *= 2;
        if (n_slots == sharing->n_slots)
                return 0;

        slots = calloc(n_slots, sizeof(*slots));
        if (!slots)
                return error_oom();

        free(TAKE_VALUE(sharing->by_inode, slots));
        sharing->n_slots = n_slots;
        for (uint32_t i = 0; i < count_files(sharing); i++)
                *slot_of(sharing, sharing_file(sharing, i)->inode) = i + 1;
        return 0;
}

static int add_name(struct sharing *sharing, uint64_t inode, uint64_t bytes, struct layer_files *layer)
{
        uint32_t *slot = slot_of(sharing, inode);
        struct counted_file *file;

        if (*slot == 0) {
                if (!buffer_append(&sharing->files, &(struct counted_file){ .inode = inode, .bytes = bytes },
                                   sizeof(*file)))
                        return error_oom();
                *slot = count_files(sharing);
                sharing->bytes += bytes;
        }

        file = sharing_file(sharing, *slot - 1);
        sharing->named_bytes += file->bytes;
        if (sharing_visit(sharing, file)) {
                file->n_layers++;
                layer->indexes[layer->n++] = *slot - 1;
                layer->bytes += file->bytes;
        }
        return 0;
}

int sharing_add(struct sharing *sharing, const lamina_store *store, slot_id id, struct layer_files *ret)
{
        _cleanup_close_ int fd = shared_open_data(store, id);
        _cleanup_free_ struct file_row *rows = NULL;
        _cleanup_(closedirp) DIR *dir = NULL;
        size_t n_rows = 0, n_seen = 0;
        int r;

        r = fd < 0 ? fd : shared_read_table(store, id, &rows, &n_rows);
        if (r < 0)
                return r == -ENOMEM || r == -EMFILE || r == -ENFILE ? r : 0;

        ret->indexes = calloc(n_rows + 1, sizeof(*ret->indexes));
        dir = ret->indexes ? fdopendir(fd) : NULL;
        if (!dir)
                return error_oom();
        (void) TAKE_FD(fd);

        sharing_begin_round(sharing);
        r = make_room(sharing, n_rows);
        for (const struct dirent *entry; r >= 0 && n_seen < n_rows && (entry = readdir(dir));) {
                const uint64_t number = strtoull(entry->d_name, NULL, 10);

                if (number >= 1 && number <= n_rows) {
                        r = add_name(sharing, entry->d_ino, rows[number - 1].bytes, ret);
                        n_seen++;
                }
        }
        return r;
}
