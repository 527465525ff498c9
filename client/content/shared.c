/* SPDX-License-Identifier: Apache-2.0 */
#include "content/shared.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/io.h"
#include "erofs/image-reader.h"
#include "unpack/reassembly-record.h"
#include "unpack/unpack.h"

char *shared_data_path(slot_id id, char buffer[static DIRECTORY_PATH_SIZE])
{
        (void) snprintf(buffer, DIRECTORY_PATH_SIZE, DATA_TREE_PATH "/%" PRIx64, id);
        return buffer;
}

int shared_open_data(const lamina_store *store, slot_id id)
{
        const int fd = openat(store->layers_fd, SHARED_DATA_PATH(id),
                              O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);

        if (fd >= 0)
                return fd;
        if (errno == ENOENT || errno == ENOTDIR)
                return error_set(-EBADMSG, "its data files are missing");
        return error_errno(-errno, "cannot open %s/" STORE_DATA "/%" PRIx64, store->root, id);
}

int shared_read_table(const lamina_store *store, slot_id id, struct file_row **ret, size_t *ret_n)
{
        return file_table_read(store->layers_fd, SHARED_PATH(store, id, SHARED_FILE_TABLE), ret, ret_n);
}

static bool layer_exists(const void *userdata, uint64_t id)
{
        const lamina_store *store = userdata;
        struct slot_view view;

        return slot_peek(store->segment, slot_id_index(id), &view) >= 0 && view.id == id;
}

static int list_files(const void *userdata, uint64_t id, size_t max, struct buffer *files)
{
        KEEP_ERROR();
        const lamina_store *store = userdata;
        _cleanup_close_ int fd = directory_open_member(store, id, LAYER_SHARED);
        _cleanup_(reassembly_reader_freep) struct reassembly_reader *reader = NULL;
        _cleanup_free_ struct file_row *rows = NULL;
        struct reassembly_item item;
        uint64_t number = 0;
        size_t n_rows = 0;
        struct stat st;
        int r;

        if (fstatat(fd, SHARED_FILE_TABLE, &st, 0) < 0)
                return -errno;
        if ((uint64_t) st.st_size / sizeof(*rows) > max)
                return -E2BIG;

        r = file_table_read(fd, SHARED_FILE_TABLE, &rows, &n_rows) ?: reassembly_reader_new(fd, &reader);
        while (r >= 0 && (r = reassembly_read(reader, &item)) >= 0 && item.type != ITEM_TAR_END &&
               item.type != ITEM_END)
                if (item.type == ITEM_FILE)
                        number = item.a;
                else if (item.type == ITEM_FILE_END && number >= 1 && number <= n_rows) {
                        const struct known_file file = { rows[number - 1].size,
                                                         item.a,
                                                         { rows[number - 1].key, id, number } };

                        r = buffer_append(files, &file, sizeof(file)) ? 0 : -ENOMEM;
                }
        return r;
}

struct donor_index shared_donor_index(const lamina_store *store)
{
        return (struct donor_index){ store->root_fd, layer_exists, list_files, store };
}

/* Layers do without an index that has been deleted, until a repair makes it again. */
static int explain_offer(int r)
{
        return r < 0 && r != -ENOENT ? error_errno(r, "cannot add its files to the donor index") : 0;
}

int shared_offer_new(struct data_files *files)
{
        return explain_offer(data_files_offer(files));
}

int shared_offer(const lamina_store *store, slot_id id, bool flush)
{
        const struct donor_index index = shared_donor_index(store);
        _cleanup_free_ struct file_row *rows = NULL;
        size_t n_rows = 0;
        int r;

        r = shared_read_table(store, id, &rows, &n_rows);
        if (r < 0 || n_rows == 0)
                return r;

        return explain_offer(donors_add(&index, id, rows, n_rows, flush, NULL));
}

void shared_offer_all(const lamina_store *store)
{
        struct entry layer;

        for (uint64_t cursor = 0; entry_next(store, RECORD_LAYER, &cursor, &layer);)
                if (layer.record.flags & RECORD_SHARED)
                        (void) shared_offer(store, layer.view.id, true);
}

void shared_compact_donors(const lamina_store *store)
{
        const struct donor_index index = shared_donor_index(store);

        donors_compact(&index);
}

int shared_write_tar(const lamina_store *store, slot_id id, struct sink *sink)
{
        _cleanup_close_ int fd = directory_open_member(store, id, LAYER_SHARED), data_fd = -EBADF;

        data_fd = fd < 0 ? fd : shared_open_data(store, id);
        return data_fd < 0 ? data_fd : reassemble_shared(fd, data_fd, sink);
}

/* overlayfs reads a data file to its real end, whatever size the stub has. */
static int verify_sizes(const lamina_store *store, slot_id id, int data_fd)
{
        _cleanup_free_ struct file_row *rows = NULL;
        size_t n_rows = 0;
        int r;

        r = shared_read_table(store, id, &rows, &n_rows);
        for (size_t i = 0; r >= 0 && i < n_rows; i++) {
                char name[24];
                struct stat st;

                (void) snprintf(name, sizeof(name), "%zu", i + 1);
                if (fstatat(data_fd, name, &st, AT_SYMLINK_NOFOLLOW) < 0)
                        r = errno == ENOENT ? error_set(-EBADMSG, "its data file %s is missing", name)
                                            : error_errno(-errno, "cannot examine its data file %s", name);
                else if (!S_ISREG(st.st_mode) || (uint64_t) st.st_size != rows[i].size)
                        r = error_set(-EBADMSG, "the type or size of its data file %s has changed", name);
        }
        return r;
}

int shared_verify(const lamina_store *store, slot_id id, const struct digest *diff_id)
{
        _cleanup_close_ int fd = directory_open_member(store, id, LAYER_SHARED), data_fd = -EBADF;

        data_fd = fd < 0 ? fd : shared_open_data(store, id);
        if (data_fd < 0)
                return data_fd;

        return reassemble_verify_shared(fd, data_fd, diff_id) ?: verify_sizes(store, id, data_fd)
                                                              ?: erofs_verify(fd, SHARED_METADATA);
}

bool shared_missing(const lamina_store *store, slot_id id, char ret[static DIRECTORY_PATH_SIZE])
{
        static const char *const members[] = { LAYER_SHARED "/" SHARED_METADATA,
                                               LAYER_SHARED "/" LAYER_REASSEMBLY,
                                               LAYER_SHARED "/" SHARED_FILE_TABLE };

        for (size_t i = 0; i < ELEMENTSOF(members); i++)
                if (!directory_has(store, id, members[i], S_IFREG))
                        return directory_path(store, id, members[i], ret);
        return faccessat(store->layers_fd, shared_data_path(id, ret), F_OK, AT_EACCESS) < 0;
}

int shared_flush(int dir_fd, int data_fd, const struct tree_usage *usage)
{
        if (tree_prefers_syncfs(usage))
                return syncfs(dir_fd) < 0 ? -errno : 0;
        return tree_flush(data_fd, usage) ?: tree_flush(dir_fd, &(struct tree_usage){ 0 });
}
