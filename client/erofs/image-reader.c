/* SPDX-License-Identifier: Apache-2.0 */
#include "erofs/image-reader.h"

#include <endian.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <sys/sysmacros.h>

#include "base/error.h"
#include "base/io.h"
#include "common/buffer.h"
#include "erofs/disk.h"

/* It is read and not mapped, so that a bad disk gives an error and not SIGBUS. */
#define CACHED_BLOCKS 16

struct erofs_reader {
        int fd;
        struct erofs_superblock superblock;
        struct buffer xattr;

        /* The directory of the last lookup. */
        struct erofs_inode directory;
        size_t path_length; /* SIZE_MAX for none */
        char path[PATH_MAX];

        uint64_t cached[CACHED_BLOCKS]; /* each block's number plus 1 */
        char blocks[CACHED_BLOCKS][EROFS_BLOCK];
};

/* One block of a directory, valid until the reader is next used. */
struct names {
        const char *data;
        size_t size, n;
};

static int damaged(void)
{
        return error_set(-EBADMSG, "the metadata image is damaged");
}

/* Lends bytes that lie within one block. */
static int borrow(struct erofs_reader *reader, uint64_t offset, size_t size, const char **ret)
{
        const uint64_t block = offset / EROFS_BLOCK, slot = block % CACHED_BLOCKS;

        if (offset % EROFS_BLOCK + size > EROFS_BLOCK || offset > INT64_MAX / 2)
                return damaged();

        if (reader->cached[slot] != block + 1) {
                const ssize_t n =
                        pread_all(reader->fd, reader->blocks[slot], EROFS_BLOCK, block * EROFS_BLOCK);

                reader->cached[slot] = n == EROFS_BLOCK ? block + 1 : 0;
                if (n != EROFS_BLOCK)
                        return n < 0 ? error_errno((int) n, "cannot read the metadata image") : damaged();
        }

        *ret = reader->blocks[slot] + offset % EROFS_BLOCK;
        return 0;
}

static int copy(struct erofs_reader *reader, uint64_t offset, void *buffer, size_t size)
{
        for (size_t done = 0, n; done < size; done += n) {
                const char *data;
                int r;

                n = MIN(size - done, EROFS_BLOCK - (offset + done) % EROFS_BLOCK);
                r = borrow(reader, offset + done, n, &data);
                if (r < 0)
                        return r;
                memcpy((char *) buffer + done, data, n);
        }
        return 0;
}

static int read_inode(struct erofs_reader *reader, uint64_t nid, struct erofs_inode *ret)
{
        struct erofs_disk_inode disk = { 0 };
        uint64_t end, size;
        uint32_t first;
        mode_t mode;
        int r;

        r = nid > UINT32_MAX ? damaged() : copy(reader, nid * EROFS_NID_UNIT, &disk, sizeof(disk));
        if (r < 0)
                return r;

        end = nid * EROFS_NID_UNIT + sizeof(disk);
        size = le64toh(disk.size);
        first = le32toh(disk.first);
        mode = le16toh(disk.mode);
        if (size > INT64_MAX || (S_ISDIR(mode) && size / EROFS_BLOCK > le32toh(reader->superblock.n_blocks)))
                return damaged();

        *ret = (struct erofs_inode){
                .st.st_ino = nid,
                .st.st_mode = mode,
                .st.st_nlink = le32toh(disk.n_links),
                .st.st_uid = le32toh(disk.uid),
                .st.st_gid = le32toh(disk.gid),
                .st.st_size = (off_t) size,
                .st.st_mtim = { (time_t) le64toh(disk.seconds), le32toh(disk.nanoseconds) },
                .xattrs = end,
                .xattrs_end = end,
                .first_block = (uint64_t) first * EROFS_BLOCK,
                .has_tail = le16toh(disk.format) == EROFS_LAYOUT_TAIL,
        };
        ret->st.st_atim = ret->st.st_ctim = ret->st.st_mtim;
        if (S_ISCHR(mode) || S_ISBLK(mode))
                ret->st.st_rdev = makedev(first >> 8 & 0xfff, (first & 0xff) | (first >> 12 & ~0xffU));
        if (disk.xattr_words != 0)
                ret->xattrs_end += sizeof(struct erofs_xattr_header) + (le16toh(disk.xattr_words) - 1UL) * 4;
        return 0;
}

static uint64_t count_blocks(const struct erofs_inode *inode)
{
        return howmany((uint64_t) inode->st.st_size, EROFS_BLOCK);
}

static int borrow_block(struct erofs_reader *reader, const struct erofs_inode *inode, uint64_t block,
                        const char **ret, size_t *ret_size)
{
        const bool is_tail = inode->has_tail && block + 1 == count_blocks(inode);

        *ret_size = MIN(inode->st.st_size - block * EROFS_BLOCK, EROFS_BLOCK);
        return borrow(reader, is_tail ? inode->xattrs_end : inode->first_block + block * EROFS_BLOCK,
                      *ret_size, ret);
}

static struct erofs_disk_entry entry_at(const struct names *names, size_t index)
{
        struct erofs_disk_entry entry;

        memcpy(&entry, names->data + index * sizeof(entry), sizeof(entry));
        return entry;
}

static int read_names(struct erofs_reader *reader, const struct erofs_inode *directory, uint64_t block,
                      struct names *ret)
{
        const size_t entry_size = sizeof(struct erofs_disk_entry);
        int r = borrow_block(reader, directory, block, &ret->data, &ret->size);

        if (r < 0)
                return r;

        ret->n = ret->size < entry_size ? 0 : le16toh(entry_at(ret, 0).name_offset) / entry_size;
        return ret->n == 0 || ret->n * entry_size > ret->size ? damaged() : 0;
}

static int read_name(const struct names *names, size_t index, char name[static NAME_MAX + 1])
{
        const size_t start = le16toh(entry_at(names, index).name_offset);
        const size_t end =
                index + 1 < names->n ? le16toh(entry_at(names, index + 1).name_offset) : names->size;
        const size_t length =
                start < end && end <= names->size ? strnlen(names->data + start, end - start) : 0;

        if (length == 0 || length > NAME_MAX || memchr(names->data + start, '/', length))
                return damaged();

        *(char *) mempcpy(name, names->data + start, length) = '\0';
        return 0;
}

/* Returns 1 and replaces `inode`, if it is a directory that has the name. */
static int descend(struct erofs_reader *reader, struct erofs_inode *inode, const char *wanted)
{
        uint64_t low = 0, high = S_ISDIR(inode->st.st_mode) ? count_blocks(inode) : 0;

        while (low < high) {
                const uint64_t block = low + (high - low) / 2;
                struct names names;
                size_t first = 0;
                int r;

                r = read_names(reader, inode, block, &names);
                if (r < 0)
                        return r;

                for (size_t last = names.n; first < last;) {
                        const size_t index = first + (last - first) / 2;
                        char name[NAME_MAX + 1];

                        r = read_name(&names, index, name);
                        if (r < 0)
                                return r;

                        r = strcmp(wanted, name);
                        if (r == 0)
                                return read_inode(reader, le64toh(entry_at(&names, index).nid), inode) ?: 1;
                        if (r < 0)
                                last = index;
                        else
                                first = index + 1;
                }

                if (first == 0)
                        high = block;
                else if (first == names.n)
                        low = block + 1;
                else
                        break;
        }
        return 0;
}

/* Returns 1 if the first `length` bytes of `path` exist, and makes them the reader's directory. */
static int enter(struct erofs_reader *reader, const char *path, size_t length)
{
        int r;

        if (length == reader->path_length && memcmp(path, reader->path, length) == 0)
                return 1;
        if (length >= sizeof(reader->path))
                return 0;

        reader->path_length = SIZE_MAX;
        *(char *) mempcpy(reader->path, path, length) = '\0';
        r = read_inode(reader, le16toh(reader->superblock.root_nid), &reader->directory) ?: 1;
        for (char *rest = length > 0 ? reader->path : NULL; r > 0 && rest;)
                r = descend(reader, &reader->directory, strsep(&rest, "/"));
        if (r <= 0)
                return r;

        memcpy(reader->path, path, length);
        reader->path_length = length;
        return 1;
}

int erofs_find(struct erofs_reader *reader, const char *path, struct erofs_inode *ret)
{
        const char *slash = strrchr(path, '/');
        const int r = enter(reader, path, slash ? slash - path : 0);

        if (r <= 0)
                return r;

        *ret = reader->directory;
        return strcmp(path, ".") == 0 ? 1 : descend(reader, ret, slash ? slash + 1 : path);
}

int erofs_list(struct erofs_reader *reader, const struct erofs_inode *directory,
               int (*visit)(void *userdata, const char *name), void *userdata)
{
        int r = 0;

        for (uint64_t block = 0; r == 0 && block < count_blocks(directory); block++) {
                struct names names;

                r = read_names(reader, directory, block, &names);
                for (size_t i = 0; r == 0 && i < names.n; i++) {
                        char name[NAME_MAX + 1];

                        r = read_name(&names, i, name);
                        if (r == 0 && strcmp(name, ".") != 0 && strcmp(name, "..") != 0)
                                r = visit(userdata, name);
                }
        }
        return r;
}

int erofs_list_xattrs(struct erofs_reader *reader, const struct erofs_inode *inode,
                      int (*visit)(void *userdata, const struct tar_xattr *xattr), void *userdata)
{
        const size_t size = inode->xattrs_end - inode->xattrs;
        const char *data;
        size_t at;
        int r;

        if (size == 0)
                return 0;

        reader->xattr.size = 0;
        data = buffer_extend(&reader->xattr, size);
        r = data ? copy(reader, inode->xattrs, reader->xattr.data, size) : error_oom();
        if (r < 0)
                return r;

        at = sizeof(struct erofs_xattr_header) + ((const struct erofs_xattr_header *) data)->n_shared * 4UL;
        while (r == 0 && at < size) {
                const struct erofs_disk_xattr *head = (const void *) (data + at);
                const char *prefix = erofs_prefix(head->prefix), *rest = (const char *) (head + 1);
                const size_t value_size = le16toh(head->value_size);
                char name[32 + UINT8_MAX];

                at += roundup(sizeof(*head) + head->name_size + value_size, 4);
                if (!prefix || at > size)
                        return damaged();

                *(char *) mempcpy(stpcpy(name, prefix), rest, head->name_size) = '\0';
                r = visit(userdata, &(struct tar_xattr){ name, rest + head->name_size, value_size });
        }
        return r;
}

int erofs_read_link(struct erofs_reader *reader, const struct erofs_inode *symlink,
                    char buffer[static PATH_MAX])
{
        const char *data;
        size_t size;
        int r;

        if (symlink->st.st_size >= PATH_MAX)
                return damaged();

        r = borrow_block(reader, symlink, 0, &data, &size);
        if (r >= 0)
                *(char *) mempcpy(buffer, data, size) = '\0';
        return r;
}

int erofs_verify(int dir_fd, const char *path)
{
        _cleanup_(erofs_reader_freep) struct erofs_reader *reader = NULL;
        uint8_t sum[sizeof(reader->superblock.uuid)];
        const int r = erofs_reader_new(dir_fd, path, &reader) ?: erofs_checksum(reader->fd, sum);

        return r < 0 || memcmp(sum, reader->superblock.uuid, sizeof(sum)) == 0 ? r : damaged();
}

int erofs_reader_new(int dir_fd, const char *path, struct erofs_reader **ret)
{
        _cleanup_(erofs_reader_freep) struct erofs_reader *reader = malloc(sizeof(*reader));
        int r;

        if (!reader)
                return error_oom();

        memset(reader, 0, offsetof(struct erofs_reader, blocks));
        reader->path_length = SIZE_MAX;
        reader->fd = openat(dir_fd, path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW);
        if (reader->fd < 0)
                return errno == ENOENT ? error_set(-EBADMSG, "the metadata image is missing")
                                       : error_errno(-errno, "cannot open the metadata image");

        r = copy(reader, EROFS_SUPERBLOCK_OFFSET, &reader->superblock, sizeof(reader->superblock));
        if (r < 0)
                return r;
        if (le32toh(reader->superblock.magic) != EROFS_MAGIC)
                return damaged();

        *ret = TAKE_PTR(reader);
        return 0;
}

void erofs_reader_freep(struct erofs_reader **reader)
{
        if (!*reader)
                return;

        closep(&(*reader)->fd);
        buffer_free(&(*reader)->xattr);
        free(TAKE_PTR(*reader));
}
