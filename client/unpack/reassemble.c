/* SPDX-License-Identifier: Apache-2.0 */
/* Following a reassembly record, to give the tar back or to check the tree against it. */
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/param.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "base/error.h"
#include "base/io.h"
#include "base/text.h"
#include "tar/compress.h"
#include "unpack/inode.h"
#include "unpack/reassembly-record.h"
#include "unpack/unpack.h"

#define COPY_SIZE (128 << 10)

struct reassembly {
        struct reassembly_reader *record;
        int tree_fd;
        int displaced_fd; /* negative for most layers, which have none */
        struct sink *sink;
        uint64_t written;
        char *buffer;
};

struct hashing_sink {
        struct sink sink;
        struct hasher *hasher;
};

static int open_failure(int error)
{
        if (error == -ENOENT || error == -ENOTDIR || error == -ELOOP)
                return error_set(-EBADMSG, "it is missing");
        return error_errno(error, "cannot open it");
}

static int malformed(void)
{
        return error_set(-EBADMSG, "the reassembly record is malformed");
}

static void reassembly_close(struct reassembly *a)
{
        reassembly_reader_freep(&a->record);
        closep(&a->tree_fd);
        closep(&a->displaced_fd);
        free(a->buffer);
}

/* In the shared form every file is found by its number, as only displaced ones are in a directory. */
static int reassembly_open_shared(struct reassembly *a, int dir_fd, int data_fd)
{
        *a = (struct reassembly){
                .tree_fd = -ENOENT,
                .displaced_fd = directory_open(data_fd, "."),
                .buffer = malloc(COPY_SIZE),
        };

        if (a->displaced_fd < 0)
                return error_prefix(open_failure(a->displaced_fd), "the directory of data files");
        return a->buffer ? reassembly_reader_new(dir_fd, &a->record) : error_oom();
}

static int reassembly_open(struct reassembly *a, int dir_fd)
{
        *a = (struct reassembly){
                .tree_fd = directory_open(dir_fd, LAYER_TREE),
                .displaced_fd = directory_open(dir_fd, LAYER_DISPLACED),
                .buffer = malloc(COPY_SIZE),
        };

        if (a->tree_fd < 0)
                return error_prefix(open_failure(a->tree_fd), "the layer's tree");
        if (a->displaced_fd < 0 && a->displaced_fd != -ENOENT)
                return error_prefix(open_failure(a->displaced_fd), "the directory of displaced files");
        return a->buffer ? reassembly_reader_new(dir_fd, &a->record) : error_oom();
}

static int emit(struct reassembly *a, const void *data, size_t size)
{
        a->written += size;
        return a->sink->write(a->sink, data, size);
}

static int open_content(const struct reassembly *a, uint64_t number, const char *path)
{
        _cleanup_close_ int fd = -ENOENT;
        char name[24];
        struct stat st;

        if (a->displaced_fd >= 0) {
                (void) snprintf(name, sizeof(name), "%" PRIu64, number);
                fd = inode_open(a->displaced_fd, name);
        }
        if (fd == -ENOENT && a->tree_fd >= 0)
                fd = inode_open(a->tree_fd, path);
        if (fd < 0 || fstat(fd, &st) < 0)
                return open_failure(fd < 0 ? fd : -errno);

        return S_ISREG(st.st_mode) ? inode_reopen(fd) : error_set(-EBADMSG, "it is no longer a regular file");
}

static int copy_range(struct reassembly *a, int fd, const char *path, const struct reassembly_item *range,
                      XXH3_state_t *checksum)
{
        if (range->a > INT64_MAX || range->b > INT64_MAX - range->a)
                return malformed();

        for (uint64_t done = 0; done < range->b;) {
                ssize_t n = pread_all(fd, a->buffer, MIN(range->b - done, COPY_SIZE), range->a + done);
                int r;

                if (n < 0)
                        return error_errno((int) n, "file \"%s\": cannot read it", path);
                if (n == 0)
                        return error_set(-EBADMSG, "file \"%s\": it is shorter than when it was imported",
                                         path);

                XXH3_64bits_update(checksum, a->buffer, n);
                r = emit(a, a->buffer, n);
                if (r < 0)
                        return r;
                done += n;
        }
        return 0;
}

static int copy_file(struct reassembly *a, const struct reassembly_item *file)
{
        _cleanup_close_ int fd = -EBADF;
        struct reassembly_item item;
        XXH3_state_t checksum;
        char path[PATH_MAX];
        int r;

        text_copy(path, sizeof(path), file->data);
        fd = open_content(a, file->a, path);
        if (fd < 0)
                return error_prefix(fd, "file \"%s\"", path);

        XXH3_64bits_reset(&checksum);
        while ((r = reassembly_read(a->record, &item)) >= 0 && item.type == ITEM_CONTENT) {
                r = copy_range(a, fd, path, &item, &checksum);
                if (r < 0)
                        return r;
        }
        if (r < 0)
                return r;
        if (item.type != ITEM_FILE_END)
                return malformed();
        if (item.a != XXH3_64bits_digest(&checksum))
                return error_set(-EBADMSG, "file \"%s\": its content has changed since it was imported",
                                 path);
        return 0;
}

static int write_tar(struct reassembly *a, struct sink *sink)
{
        a->sink = sink;
        for (;;) {
                struct reassembly_item item;
                int r;

                r = reassembly_read(a->record, &item);
                if (r < 0)
                        return r;
                if (item.type == ITEM_TAR_END)
                        return item.a == a->written ? 0 : malformed();

                r = item.type == ITEM_BYTES  ? emit(a, item.data, item.size)
                    : item.type == ITEM_FILE ? copy_file(a, &item)
                                             : malformed();
                if (r < 0)
                        return r;
        }
}

static int write_in_batches(struct reassembly *a, struct sink *sink)
{
        _cleanup_(compressor_freep) struct compressor *batches = NULL;
        int r;

        r = compressor_new(COMPRESSION_NONE, sink, &batches);
        if (r >= 0)
                r = write_tar(a, compressor_sink(batches));
        return r < 0 ? r : compressor_finish(batches);
}

int reassemble(int dir_fd, struct sink *sink)
{
        _cleanup_(reassembly_close) struct reassembly a;

        return reassembly_open(&a, dir_fd) ?: write_in_batches(&a, sink);
}

int reassemble_shared(int dir_fd, int data_fd, struct sink *sink)
{
        _cleanup_(reassembly_close) struct reassembly a;

        return reassembly_open_shared(&a, dir_fd, data_fd) ?: write_in_batches(&a, sink);
}

static int count_name(void *count, const char *name)
{
        (void) name;
        ++*(uint64_t *) count;
        return 0;
}

static int add_directory_fingerprint(int fd, bool user_xattr, uint32_t *fingerprint)
{
        const int opaque = inode_is_opaque(fd, user_xattr);
        uint64_t n_children = 0;
        int r;

        r = opaque < 0 ? opaque : inode_list(fd, count_name, &n_children);
        *fingerprint += fingerprint_directory(n_children, opaque > 0);
        return r;
}

/* Returns 1 if the node has the fingerprint that the record gives it. */
static int node_matches(const struct reassembly *a, const struct reassembly_item *item, bool user_xattr,
                        struct inode *inode)
{
        _cleanup_close_ int fd = inode_open(a->tree_fd, item->data);
        uint32_t fingerprint;
        int r;

        r = fd < 0 ? open_failure(fd) : inode_read(fd, user_xattr, inode);
        if (r < 0)
                return r;

        fingerprint = fingerprint_status(&inode->entry, !user_xattr);
        for (size_t i = 0; i < inode->entry.n_xattrs; i++)
                fingerprint += fingerprint_xattr(&inode->entry.xattrs[i]);

        r = S_ISDIR(inode->st.st_mode) ? add_directory_fingerprint(fd, user_xattr, &fingerprint) : 0;
        return r < 0 ? r : fingerprint == item->a;
}

static int verify_nodes(struct reassembly *a, bool user_xattr)
{
        _cleanup_(inode_free) struct inode inode = { 0 };
        char changed_directory[PATH_MAX] = "";
        struct reassembly_item item;
        int r;

        while ((r = reassembly_read(a->record, &item)) >= 0 && item.type == ITEM_NODE) {
                r = node_matches(a, &item, user_xattr, &inode);
                if (r < 0)
                        return error_prefix(r, "file \"%s\"", item.data);
                if (r == 0 && !S_ISDIR(inode.st.st_mode))
                        return error_set(
                                -EBADMSG,
                                "file \"%s\": its type, size, target, mode, owner or attributes have changed",
                                item.data);

                /* A directory also differs if it lost a child, which is then the better thing to name. */
                if (r == 0 && changed_directory[0] == '\0')
                        text_copy(changed_directory, sizeof(changed_directory), item.data);
        }
        if (r < 0)
                return r;
        if (changed_directory[0] != '\0')
                return error_set(-EBADMSG,
                                 "directory \"%s\": its entries, mode, owner or attributes have changed",
                                 changed_directory);
        return item.type == ITEM_END ? 0 : malformed();
}

static int hash_bytes(struct sink *sink, const void *data, size_t size)
{
        hasher_update(((struct hashing_sink *) sink)->hasher, data, size);
        return 0;
}

static int verify_tar(struct reassembly *a, const struct digest *diff_id)
{
        _cleanup_(hasher_freep) struct hasher *hasher = NULL;
        struct hashing_sink hashing = { .sink.write = hash_bytes };
        struct digest found;
        int r;

        r = hasher_new(&hasher);
        if (r < 0)
                return r;

        hashing.hasher = hasher;
        r = write_tar(a, &hashing.sink);
        a->sink = NULL;
        if (r >= 0)
                r = hasher_finish(hasher, &found);
        if (r < 0)
                return r;
        if (!digest_equal(&found, diff_id))
                return error_set(-EBADMSG, "its tar now has the digest %s, not %s", DIGEST_TEXT(&found),
                                 DIGEST_TEXT(diff_id));
        return 0;
}

int reassemble_verify(int dir_fd, const struct digest *diff_id, bool user_xattr)
{
        _cleanup_(reassembly_close) struct reassembly a;

        return reassembly_open(&a, dir_fd) ?: verify_tar(&a, diff_id) ?: verify_nodes(&a, user_xattr);
}

int reassemble_verify_shared(int dir_fd, int data_fd, const struct digest *diff_id)
{
        _cleanup_(reassembly_close) struct reassembly a;

        return reassembly_open_shared(&a, dir_fd, data_fd) ?: verify_tar(&a, diff_id);
}
