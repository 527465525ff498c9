/* SPDX-License-Identifier: Apache-2.0 */
#include "erofs/image-writer.h"

#include <endian.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "base/error.h"
#include "base/io.h"
#include "common/buffer.h"
#include "erofs/disk.h"

#define BATCH_SIZE (256 << 10)
#define IMAGE_SIZE_MAX (UINT64_C(4) << 32) /* so that `parent_field` fits */
#define CHUNK_BITS_MAX (EROFS_BLOCK_BITS + 31)
#define CHUNK_HOLE UINT32_MAX

/*
 * After the superblock come the attribute that all stubs share and the root, whose number must be small. The
 * root is written last, so room is left for its attributes. That stays a hole in the file.
 */
#define METACOPY_OFFSET (EROFS_SUPERBLOCK_OFFSET + sizeof(struct erofs_superblock))
#define ROOT_OFFSET (METACOPY_OFFSET + EROFS_NID_UNIT)
#define BODY_OFFSET (17 * (uint64_t) EROFS_BLOCK)

struct erofs_writer {
        int fd;
        uint64_t written; /* the batch belongs at this offset */
        struct buffer batch;
        struct buffer inode; /* the one being added, with all that follows it */
        struct buffer block; /* of the directory being added */
        uint64_t n_inodes;
};

static uint64_t position(const struct erofs_writer *writer)
{
        return writer->written + writer->batch.size;
}

static int write_at(const struct erofs_writer *writer, const void *data, size_t size, uint64_t offset)
{
        const int r = pwrite_all(writer->fd, data, size, offset);

        return r < 0 ? error_errno(r, "cannot write the metadata image") : 0;
}

static int flush_batch(struct erofs_writer *writer)
{
        const int r = write_at(writer, writer->batch.data, writer->batch.size, writer->written);

        writer->written += writer->batch.size;
        writer->batch.size = 0;
        return r;
}

static void pad(struct buffer *buffer, size_t size)
{
        void *room = buffer_extend(buffer, size);

        if (room)
                memset(room, 0, size);
}

static void align(struct erofs_writer *writer, size_t unit)
{
        pad(&writer->batch, -position(writer) % unit);
}

static int append(struct erofs_writer *writer, const struct buffer *bytes)
{
        if (bytes->failed || !buffer_append(&writer->batch, bytes->data, bytes->size))
                return error_oom();
        if (position(writer) >= IMAGE_SIZE_MAX)
                return error_set(-EFBIG, "the metadata of its files takes over 16 GiB");
        return writer->batch.size >= BATCH_SIZE ? flush_batch(writer) : 0;
}

/* Changes 4 bytes of what was appended. An append is never split, so they are on one side of `written`. */
static int patch(struct erofs_writer *writer, uint64_t offset, uint32_t value)
{
        value = htole32(value);
        if (offset < writer->written)
                return write_at(writer, &value, sizeof(value), offset);

        memcpy(writer->batch.data + (offset - writer->written), &value, sizeof(value));
        return 0;
}

bool erofs_holds_xattr(const struct tar_xattr *xattr)
{
        return erofs_prefix_of(xattr->name) != 0 && strlen(xattr->name) <= UINT8_MAX &&
               xattr->size <= UINT16_MAX;
}

static void put_xattr(struct buffer *buffer, const struct tar_xattr *xattr)
{
        const unsigned prefix = erofs_prefix_of(xattr->name);
        const char *name = xattr->name + strlen(erofs_prefix(prefix));
        const struct erofs_disk_xattr head = { strlen(name), prefix, htole16(xattr->size) };

        buffer_append(buffer, &head, sizeof(head));
        buffer_append(buffer, name, head.name_size);
        buffer_append(buffer, xattr->value, xattr->size);
        pad(buffer, -buffer->size % 4);
}

static struct erofs_disk_inode *disk_inode(const struct erofs_writer *writer)
{
        return (void *) writer->inode.data;
}

/* Starts `writer->inode`, with all but where its data is. */
static int begin_inode(struct erofs_writer *writer, const struct tar_entry *entry, const char *redirect)
{
        const struct erofs_xattr_header header = { .n_shared = redirect != NULL };
        const uint32_t metacopy = htole32(METACOPY_OFFSET / 4);
        struct buffer *buffer = &writer->inode;
        size_t words = 0;

        buffer->size = 0;
        pad(buffer, sizeof(struct erofs_disk_inode));
        if (redirect || entry->n_xattrs > 0) {
                buffer_append(buffer, &header, sizeof(header));
                if (redirect) {
                        buffer_append(buffer, &metacopy, sizeof(metacopy));
                        put_xattr(buffer,
                                  &(struct tar_xattr){ EROFS_XATTR_REDIRECT, redirect, strlen(redirect) });
                }
                for (size_t i = 0; i < entry->n_xattrs; i++) {
                        if (!erofs_holds_xattr(&entry->xattrs[i]))
                                return error_set(-EOPNOTSUPP, "EROFS cannot hold its attribute \"%s\"",
                                                 entry->xattrs[i].name);
                        put_xattr(buffer, &entry->xattrs[i]);
                }
                words = 1 + (buffer->size - sizeof(struct erofs_disk_inode) - sizeof(header)) / 4;
        }
        if (buffer->failed)
                return error_oom();
        if (words > UINT16_MAX)
                return error_set(-E2BIG, "its extended attributes take over the 256 KiB that EROFS allows");

        *disk_inode(writer) = (struct erofs_disk_inode){
                .format = htole16(EROFS_LAYOUT_BLOCKS),
                .xattr_words = htole16(words),
                .mode = htole16(entry->mode),
                .serial = htole32(++writer->n_inodes),
                .uid = htole32(entry->uid),
                .gid = htole32(entry->gid),
                .seconds = htole64(entry->mtime.tv_sec),
                .nanoseconds = htole32(entry->mtime.tv_nsec),
                .n_links = htole32(1),
        };
        return 0;
}

/* Appends `writer->inode`. A tail must not cross the end of a block. */
static int end_inode(struct erofs_writer *writer, uint32_t *ret_nid)
{
        align(writer, EROFS_NID_UNIT);
        if (le16toh(disk_inode(writer)->format) == EROFS_LAYOUT_TAIL &&
            position(writer) % EROFS_BLOCK + writer->inode.size > EROFS_BLOCK)
                align(writer, EROFS_BLOCK);

        *ret_nid = position(writer) / EROFS_NID_UNIT;
        return append(writer, &writer->inode);
}

/*
 * Adds `writer->block` to the inode's data: as its tail if it is the last, and the inode then takes no more
 * than `room`. Returns 1 for a tail.
 */
static int add_block(struct erofs_writer *writer, size_t room)
{
        const uint64_t size = le64toh(disk_inode(writer)->size);
        struct buffer *block = &writer->block;

        if (block->failed)
                return error_oom();

        disk_inode(writer)->size = htole64(size + (room > 0 ? block->size : EROFS_BLOCK));
        if (writer->inode.size + block->size <= room) {
                disk_inode(writer)->format = htole16(EROFS_LAYOUT_TAIL);
                return buffer_append(&writer->inode, block->data, block->size) ? 1 : error_oom();
        }

        align(writer, EROFS_BLOCK);
        if (size == 0)
                disk_inode(writer)->first = htole32(position(writer) / EROFS_BLOCK);
        pad(block, EROFS_BLOCK - block->size);
        return append(writer, block);
}

/* As few chunks as can be, and all of them holes. */
static int add_holes(struct erofs_writer *writer, uint64_t size)
{
        const uint32_t hole = CHUNK_HOLE;
        unsigned bits = EROFS_BLOCK_BITS;

        while (bits < CHUNK_BITS_MAX && (size - 1) >> bits > 0)
                bits++;

        disk_inode(writer)->format = htole16(EROFS_LAYOUT_CHUNKS);
        disk_inode(writer)->size = htole64(size);
        disk_inode(writer)->first = htole32(bits - EROFS_BLOCK_BITS);
        for (uint64_t i = 0; i <= (size - 1) >> bits; i++)
                if (!buffer_append(&writer->inode, &hole, sizeof(hole)))
                        return error_oom();
        return 0;
}

static int add_target(struct erofs_writer *writer, const char *target)
{
        if (strlen(target) >= EROFS_BLOCK)
                return error_errno(-ENAMETOOLONG, "cannot create it");

        writer->block.size = 0;
        buffer_append(&writer->block, target, strlen(target));
        return add_block(writer, EROFS_BLOCK);
}

int erofs_add_inode(struct erofs_writer *writer, const struct tar_entry *entry, const char *redirect,
                    uint32_t *ret_nid)
{
        const uint32_t low = minor(entry->device), high = major(entry->device);
        int r;

        r = begin_inode(writer, entry, redirect);
        if (r < 0)
                return r;

        if (S_ISREG(entry->mode) && entry->size > 0)
                r = add_holes(writer, entry->size);
        else if (S_ISLNK(entry->mode))
                r = add_target(writer, entry->link);
        else if (S_ISCHR(entry->mode) || S_ISBLK(entry->mode))
                disk_inode(writer)->first = htole32((low & 0xff) | high << 8 | (low & ~0xffU) << 12);
        return r < 0 ? r : end_inode(writer, ret_nid);
}

int erofs_set_links(struct erofs_writer *writer, uint32_t nid, uint32_t n_links)
{
        return patch(writer, (uint64_t) nid * EROFS_NID_UNIT + offsetof(struct erofs_disk_inode, n_links),
                     n_links);
}

static uint8_t entry_type(mode_t mode)
{
        static const mode_t types[] = { 0, S_IFREG, S_IFDIR, S_IFCHR, S_IFBLK, S_IFIFO, S_IFSOCK, S_IFLNK };

        for (size_t i = 1; i < ELEMENTSOF(types); i++)
                if ((mode & S_IFMT) == types[i])
                        return i;
        return 0;
}

/* Puts as many of the names as fit into `writer->block`, and returns how many. */
static size_t fill_block(struct erofs_writer *writer, const struct erofs_child *children, size_t n_children)
{
        size_t n = 0, size = 0, offset;

        while (n < n_children &&
               (size += sizeof(struct erofs_disk_entry) + strlen(children[n].name)) <= EROFS_BLOCK)
                n++;

        writer->block.size = 0;
        offset = n * sizeof(struct erofs_disk_entry);
        for (size_t i = 0; i < n; offset += strlen(children[i++].name)) {
                const struct erofs_disk_entry entry = { htole64(children[i].nid), htole16(offset),
                                                        entry_type(children[i].mode), 0 };

                buffer_append(&writer->block, &entry, sizeof(entry));
        }
        for (size_t i = 0; i < n; i++)
                buffer_append(&writer->block, children[i].name, strlen(children[i].name));
        return n;
}

int erofs_child_compare(const void *a, const void *b)
{
        return strcmp(((const struct erofs_child *) a)->name, ((const struct erofs_child *) b)->name);
}

/* Where "." or ".." was put. */
struct dot {
        uint64_t offset; /* in the image, or from the inode's start */
        bool in_tail;
};

static int add_names(struct erofs_writer *writer, const struct erofs_child *children, size_t n_children,
                     size_t room, struct dot dots[static 2])
{
        for (size_t n; n_children > 0; children += n, n_children -= n) {
                const size_t head_size = writer->inode.size;
                int r;

                n = fill_block(writer, children, n_children);
                r = add_block(writer, n == n_children ? room : 0);
                if (r < 0)
                        return r;

                for (size_t i = 0; i < n; i++)
                        if (children[i].nid == 0)
                                dots[strlen(children[i].name) - 1] =
                                        (struct dot){ (r > 0 ? head_size : position(writer) - EROFS_BLOCK) +
                                                              i * sizeof(struct erofs_disk_entry),
                                                      r > 0 };
        }
        return 0;
}

static int end_root(struct erofs_writer *writer, uint32_t *ret_nid)
{
        if (ROOT_OFFSET + writer->inode.size > BODY_OFFSET)
                return error_set(-E2BIG, "its extended attributes take over 64 KiB");

        *ret_nid = ROOT_OFFSET / EROFS_NID_UNIT;
        return write_at(writer, writer->inode.data, writer->inode.size, ROOT_OFFSET);
}

static int end_image(struct erofs_writer *writer)
{
        struct erofs_superblock superblock = {
                .magic = htole32(EROFS_MAGIC),
                .block_bits = EROFS_BLOCK_BITS,
                .root_nid = htole16(ROOT_OFFSET / EROFS_NID_UNIT),
                .n_inodes = htole64(writer->n_inodes),
                .n_blocks = htole32(howmany(position(writer), EROFS_BLOCK)),
                .incompatible = htole32(EROFS_FEATURE_CHUNKS),
        };
        struct buffer *head = &writer->block;
        int r;

        align(writer, EROFS_BLOCK);
        head->size = 0;
        buffer_append(head, &superblock, sizeof(superblock));
        put_xattr(head, &(struct tar_xattr){ EROFS_XATTR_METACOPY, "", 0 });
        if (head->failed || writer->batch.failed)
                return error_oom();

        r = flush_batch(writer) ?: write_at(writer, head->data, head->size, EROFS_SUPERBLOCK_OFFSET);
        if (r >= 0 && ftruncate(writer->fd, (off_t) writer->written) < 0)
                r = error_errno(-errno, "cannot write the metadata image");

        /* An upper directory names its files' origins by UUID and nid, so other inodes need another UUID. */
        if (r >= 0)
                r = erofs_checksum(writer->fd, superblock.uuid);
        return r < 0 ? r : write_at(writer, &superblock, sizeof(superblock), EROFS_SUPERBLOCK_OFFSET);
}

int erofs_add_directory(struct erofs_writer *writer, const struct tar_entry *entry,
                        struct erofs_child *children, size_t n_children, struct erofs_child *ret)
{
        struct dot dots[2] = { 0 };
        uint32_t n_links = 0, nid = 0;
        int r;

        children[n_children++] = (struct erofs_child){ .name = ".", .mode = S_IFDIR };
        children[n_children++] = (struct erofs_child){ .name = "..", .mode = S_IFDIR };
        qsort(children, n_children, sizeof(*children), erofs_child_compare);
        for (size_t i = 0; i < n_children; i++)
                n_links += S_ISDIR(children[i].mode);

        r = begin_inode(writer, entry, NULL);
        if (r >= 0)
                r = add_names(writer, children, n_children, EROFS_BLOCK - (ret ? 0 : ROOT_OFFSET), dots);
        if (r < 0)
                return r;

        disk_inode(writer)->n_links = htole32(n_links);
        r = (ret ? end_inode : end_root)(writer, &nid);

        /* It is its own parent until it has another. */
        for (size_t i = 0; r >= 0 && i < ELEMENTSOF(dots); i++) {
                dots[i].offset += dots[i].in_tail ? (uint64_t) nid * EROFS_NID_UNIT : 0;
                r = patch(writer, dots[i].offset, nid);
        }
        for (size_t i = 0; r >= 0 && i < n_children; i++)
                if (children[i].parent_field != 0)
                        r = patch(writer, children[i].parent_field * UINT64_C(4), nid);
        if (r < 0 || !ret)
                return r < 0 ? r : end_image(writer);

        *ret = (struct erofs_child){ ret->name, nid, dots[1].offset / 4, S_IFDIR };
        return 0;
}

int erofs_writer_new(int fd, struct erofs_writer **ret)
{
        struct erofs_writer *writer = malloc(sizeof(*writer));

        if (!writer)
                return error_oom();

        *writer = (struct erofs_writer){ .fd = fd, .written = BODY_OFFSET };
        *ret = writer;
        return 0;
}

void erofs_writer_freep(struct erofs_writer **writer)
{
        if (!*writer)
                return;

        buffer_free(&(*writer)->batch);
        buffer_free(&(*writer)->inode);
        buffer_free(&(*writer)->block);
        free(TAKE_PTR(*writer));
}
