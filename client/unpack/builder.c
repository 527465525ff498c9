/* SPDX-License-Identifier: Apache-2.0 */
#include "unpack/builder.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <sys/sendfile.h>
#include <sys/statvfs.h>

#include "base/io.h"
#include "unpack/inode.h"
#include "unpack/reassembly-record.h"
#include "unpack/shared-tree.h"

#define CREATE_FLAGS (O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC)

/* A symlink of this length fits in its inode, even on ext4. */
#define INLINE_LINK_MAX 59

int builder_init(struct builder *builder, int layer_fd, const struct unpack_options *options)
{
        struct statvfs fs;
        int r;

        *builder = (struct builder){
                .options = *options,
                .layer_fd = layer_fd,
                .uid = geteuid(),
                .gid = getegid(),
                .open_directory_fd = -EBADF,
                .inodes = 1,
                .block_size = fstatvfs(layer_fd, &fs) == 0 && fs.f_frsize > 0 ? fs.f_frsize : 4096,
        };

        builder->root_fd =
                mkdirat(layer_fd, LAYER_TREE, 0700) < 0 ? -errno : directory_open(layer_fd, LAYER_TREE);
        if (builder->root_fd < 0)
                return error_errno(builder->root_fd, "cannot create the layer's tree");

        /* With the mount option grpid, a directory passes its group on even without a setgid bit. */
        r = directory_drop_inherited(layer_fd, LAYER_TREE, 0700);
        if (r >= 0 &&
            (fchown(builder->root_fd, builder->uid, builder->gid) < 0 || fchmod(builder->root_fd, 0700) < 0))
                r = -errno;
        if (r < 0)
                return error_errno(r, "cannot take over the layer's tree");
        return options->data_files ? shared_tree_new(builder, &builder->shared) : 0;
}

void builder_free(struct builder *builder)
{
        shared_tree_freep(&builder->shared);
        closep(&builder->root_fd);
        closep(&builder->open_directory_fd);
}

uint64_t builder_blocks(const struct builder *builder, uint64_t size)
{
        return roundup(size, builder->block_size);
}

/* XFS allocates far past the end of a file while it is open. Attributes may take a block of their own. */
static uint64_t taken_by(const struct builder *builder, const struct stat *st)
{
        return MIN((uint64_t) st->st_blocks * 512,
                   builder_blocks(builder, st->st_size) + builder->block_size);
}

void builder_count(struct builder *builder, int fd, const char *name)
{
        struct stat st;

        if (fstatat(fd, name, &st, AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW) == 0)
                builder->disk_size += taken_by(builder, &st);
}

void builder_forget_directory(struct builder *builder)
{
        builder->open_directory = NULL;
        closep(&builder->open_directory_fd);
}

static int open_directory(struct builder *builder, const struct node *node)
{
        char path[PATH_MAX];
        int fd;

        if (!node->parent || builder->shared)
                return builder->root_fd;
        if (node == builder->open_directory)
                return builder->open_directory_fd;

        if (node->parent == builder->open_directory)
                fd = directory_open(builder->open_directory_fd, node->name);
        else
                fd = directory_open(builder->root_fd, node_path(node, path));
        if (fd < 0)
                return error_errno(fd, "cannot open the directory \"%s\"", node_path(node, path));

        closep(&builder->open_directory_fd);
        builder->open_directory = node;
        builder->open_directory_fd = fd;
        return fd;
}

int builder_make_directory(struct builder *builder, struct node *node)
{
        char path[PATH_MAX];

        while (node->kind != NODE_DIRECTORY) {
                struct node *missing = node;
                int fd;

                while (missing->parent->kind != NODE_DIRECTORY)
                        missing = missing->parent;
                if (missing->kind != NODE_NONE)
                        return error_set(-EBADMSG, "\"%s\" is not a directory", node_path(missing, path));

                fd = open_directory(builder, missing->parent);
                if (fd < 0)
                        return fd;
                if (!builder->shared && mkdirat(fd, missing->name, 0700) < 0)
                        return error_errno(-errno, "cannot create the directory \"%s\"",
                                           node_path(missing, path));

                missing->kind = NODE_DIRECTORY;
                builder->inodes++;
        }
        return 0;
}

int builder_open_directory(struct builder *builder, struct node *node)
{
        int r = builder_make_directory(builder, node);

        return r < 0 ? r : open_directory(builder, node);
}

int builder_read_link(struct builder *builder, struct node *symlink, char buffer[static PATH_MAX])
{
        const int fd = open_directory(builder, symlink->parent);

        if (builder->shared)
                return shared_tree_read_link(builder, symlink, buffer);
        return fd < 0 ? fd : inode_read_link(fd, symlink->name, buffer);
}

static int add_shared_file(struct builder *builder, struct node *node, const struct tar_entry *entry)
{
        _cleanup_close_ int fd = -EBADF;

        if (!shared_tree_must_try(entry))
                return shared_tree_add(builder, node, entry, false);

        fd = builder_create_file(builder, node, entry);
        return fd < 0 ? fd : builder_set_attributes(builder, node, entry, fd) ?: shared_tree_add(builder, node, entry, true);
}

int builder_add_file(struct builder *builder, struct node *node, const struct tar_entry *entry)
{
        int r = builder_make_directory(builder, node->parent);

        if (r < 0)
                return r;

        node->kind = NODE_FILE;
        node->number = entry->size > 0 ? ++builder->n_files : 0;
        builder->size += entry->size;
        builder->inodes++;
        return builder->shared ? add_shared_file(builder, node, entry) : 0;
}

int builder_create_file(struct builder *builder, const struct node *node, const struct tar_entry *entry)
{
        int fd = open_directory(builder, node->parent);

        if (fd < 0)
                return fd;

        fd = openat(fd, node->name, CREATE_FLAGS, entry->mode & 0777);
        return fd < 0 ? error_errno(-errno, "cannot create it") : fd;
}

int builder_make_special(struct builder *builder, struct node *node, const struct tar_entry *entry)
{
        const bool on_disk = !builder->shared || shared_tree_must_try(entry);
        const int fd = builder_open_directory(builder, node->parent);
        char path[PATH_MAX];
        int r;

        if (fd < 0)
                return fd;
        if (S_ISLNK(entry->mode) && entry->link[0] == '\0')
                return error_set(-EBADMSG, "it is a symlink with no target");

        if (!on_disk)
                r = 0;
        else if (S_ISLNK(entry->mode))
                r = symlinkat(entry->link, fd, node->name);
        else
                r = mknodat(fd, node->name, entry->mode & (S_IFMT | 0777), entry->device);

        /* Only the initial user namespace may make devices. What this one replaces must still not show. */
        if (r < 0 && errno == EPERM && (S_ISCHR(entry->mode) || S_ISBLK(entry->mode))) {
                omissions_add(&builder->devices, "\"%s\"", node_path(node, path));
                node->kind = NODE_OMITTED;
                return 0;
        }
        if (r < 0)
                return error_errno(-errno, "cannot create it");

        node->kind = S_ISLNK(entry->mode) ? NODE_SYMLINK : NODE_SPECIAL;
        builder->inodes++;
        if (on_disk && S_ISLNK(entry->mode) && strlen(entry->link) > INLINE_LINK_MAX)
                builder_count(builder, fd, node->name);

        r = on_disk ? builder_set_attributes(builder, node, entry, fd) : 0;
        return r < 0 || !builder->shared ? r : shared_tree_add(builder, node, entry, on_disk);
}

int builder_make_link(struct builder *builder, struct node *node, struct node *target)
{
        _cleanup_close_ int opened = -EBADF;
        char path[PATH_MAX];
        int fd;

        fd = builder_open_directory(builder, node->parent);
        if (fd < 0)
                return fd;

        node->kind = target->kind;
        node->fingerprint = target->fingerprint;
        if (target->kind == NODE_LOWER_LINK)
                node->link = target->link;
        if (!node_on_disk(target))
                return 0;
        if (builder->shared)
                return shared_tree_link(builder, node, target);

        if (target->parent != node->parent) {
                opened = directory_open(builder->root_fd, node_path(target->parent, path));
                if (opened < 0)
                        return error_errno(opened, "cannot open the directory \"%s\"", path);
        }
        if (linkat(opened >= 0 ? opened : fd, target->name, fd, node->name, 0) < 0)
                return error_errno(-errno, "cannot link it to \"%s\"", node_path(target, path));
        return 0;
}

int builder_make_whiteout(struct builder *builder, struct node *node)
{
        const struct tar_entry whiteout = { .mode = S_IFCHR, .uid = builder->uid, .gid = builder->gid };
        const int fd = builder_open_directory(builder, node->parent);

        if (fd < 0)
                return fd;
        if (!builder->shared && mknodat(fd, node->name, S_IFCHR, 0) < 0)
                return error_errno(-errno, "cannot create its whiteout");

        node->kind = NODE_SPECIAL;
        node->fingerprint = fingerprint_status(&whiteout, !builder->options.user_xattr);
        builder->inodes++;
        return builder->shared ? shared_tree_add(builder, node, &whiteout, false) : 0;
}

/* Copies the file that the O_PATH descriptor `from` holds, holes as holes. */
static int copy_content(int from, int to, uint64_t size)
{
        _cleanup_close_ int input = inode_reopen(from);
        struct tar_extent extent = { 0 };
        int r;

        if (input < 0)
                return input;

        while ((r = inode_next_extent(input, size, &extent)) > 0) {
                const off_t end = (off_t) (extent.offset + extent.size);

                for (off_t offset = (off_t) extent.offset; offset < end;) {
                        ssize_t n = lseek(to, offset, SEEK_SET) < 0
                                            ? -1
                                            : sendfile(to, input, &offset, MIN(end - offset, INT_MAX));

                        if (n == 0 || (n < 0 && errno != EINTR))
                                return error_errno(n < 0 ? -errno : -EIO, "cannot copy it");
                }
        }
        return r < 0 || ftruncate(to, (off_t) size) == 0 ? r : error_errno(-errno, "cannot copy it");
}

int builder_make_copy(struct builder *builder, struct node *node, const struct inode *inode, int fd)
{
        const struct tar_entry *entry = &inode->entry;
        _cleanup_close_ int copy = -EBADF;
        int r;

        if (!S_ISREG(entry->mode))
                return builder_make_special(builder, node, entry);

        r = builder_add_file(builder, node, entry);
        if (r < 0 || builder->shared)
                return r < 0 || entry->size == 0 ? r : shared_tree_copy(builder, node, fd, entry->size);

        copy = builder_create_file(builder, node, entry);
        r = copy < 0 ? copy : entry->size > 0 ? copy_content(fd, copy, entry->size) : 0;
        if (r >= 0)
                builder_count(builder, copy, "");
        return r < 0 ? r : builder_set_attributes(builder, node, entry, copy);
}

/* Takes a file out of the tree. One with other links is copied, or they would count a link too many. */
static int displace(struct builder *builder, int dir_fd, const struct node *node, const struct stat *st)
{
        _cleanup_close_ int from = -EBADF, to = -EBADF;
        char name[sizeof(LAYER_DISPLACED) + 24];

        (void) snprintf(name, sizeof(name), LAYER_DISPLACED "/%" PRIu64, node->number);
        if (mkdirat(builder->layer_fd, LAYER_DISPLACED, 0700) < 0 && errno != EEXIST)
                return -errno;
        if (st->st_nlink == 1)
                return renameat(dir_fd, node->name, builder->layer_fd, name) < 0 ? -errno : 0;

        from = inode_open(dir_fd, node->name);
        if (from < 0)
                return from;
        to = openat(builder->layer_fd, name, CREATE_FLAGS, 0600);
        if (to < 0)
                return -errno;
        builder->disk_size += taken_by(builder, st);
        return copy_content(from, to, st->st_size) ?: unlinkat(dir_fd, node->name, 0) < 0 ? -errno : 0;
}

static int remove_from_disk(struct builder *builder, const struct node *node)
{
        const int fd = open_directory(builder, node->parent);
        char path[PATH_MAX];
        struct stat st;
        int r;

        if (fd < 0)
                return fd;

        if (fstatat(fd, node->name, &st, AT_SYMLINK_NOFOLLOW) < 0)
                r = -errno;
        else if (node->kind == NODE_FILE && node->number > 0)
                r = displace(builder, fd, node, &st);
        else
                r = unlinkat(fd, node->name, S_ISDIR(st.st_mode) ? AT_REMOVEDIR : 0) < 0 ? -errno : 0;
        if (r != 0)
                return error_errno(r, "cannot replace \"%s\"", node_path(node, path));

        /* A displaced file stays on the disk, and a directory is counted only once the layer is finished. */
        if (!S_ISDIR(st.st_mode) && st.st_nlink == 1 && !(node->kind == NODE_FILE && node->number > 0))
                builder->disk_size -= MIN(builder->disk_size, taken_by(builder, &st));

        if (builder->open_directory == node)
                builder_forget_directory(builder);
        if (S_ISDIR(st.st_mode) || st.st_nlink == 1) {
                builder->inodes--;
                builder->size -= S_ISREG(st.st_mode) ? st.st_size : 0;
        }
        return 0;
}

int builder_remove(struct builder *builder, struct node *top)
{
        for (struct node *node = node_first_leaf(top);; node = node_next_up(node)) {
                int r = !node_on_disk(node)
                                ? 0
                                : (builder->shared ? shared_tree_remove : remove_from_disk)(builder, node);

                if (r < 0)
                        return r;

                node->kind = NODE_NONE;
                node->number = 0;
                if (node == top)
                        return 0;
        }
}
