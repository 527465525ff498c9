/* SPDX-License-Identifier: Apache-2.0 */
#include "unpack/shared-tree.h"

#include <fcntl.h>
#include <search.h>
#include <string.h>
#include <sys/param.h>

#include "base/io.h"
#include "base/text.h"
#include "dedup/data-files.h"
#include "erofs/image-writer.h"
#include "records/format.h"
#include "unpack/inode.h"

#define COPY_SIZE (128 << 10)

/* A node's `number` also serves a symlink, for where its target is, and a closed directory, for its "..". */
struct shared_tree {
        int fd;
        struct erofs_writer *image;
        void *links;           /* a tsearch() tree of struct link */
        struct buffer targets; /* of symlinks */
        struct inode tried;
        struct buffer xattrs;
};

/* An inode that has had several names. */
struct link {
        uint32_t nid;
        uint32_t n_names;
        uint64_t size;
};

int shared_tree_new(struct builder *builder, struct shared_tree **ret)
{
        _cleanup_(shared_tree_freep) struct shared_tree *tree = calloc(1, sizeof(*tree));
        int r;

        if (!tree)
                return error_oom();

        tree->fd = openat(builder->layer_fd, SHARED_METADATA, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
        r = tree->fd < 0 ? error_errno(-errno, "cannot create the metadata image")
                         : erofs_writer_new(tree->fd, &tree->image);
        if (r >= 0)
                *ret = TAKE_PTR(tree);
        return r;
}

void shared_tree_freep(struct shared_tree **pointer)
{
        struct shared_tree *tree = TAKE_PTR(*pointer);

        if (!tree)
                return;

        erofs_writer_freep(&tree->image);
        closep(&tree->fd);
        tdestroy(tree->links, free);
        buffer_free(&tree->targets);
        inode_free(&tree->tried);
        buffer_free(&tree->xattrs);
        free(tree);
}

/* Gives `entry` the mode and attributes of `name` in the builder's root, and deletes that. */
static int take_tried(struct builder *builder, const struct node *node, const char *name,
                      struct tar_entry *entry)
{
        _cleanup_close_ int fd = inode_open(builder->root_fd, name);
        struct shared_tree *tree = builder->shared;
        const struct tar_entry *tried = &tree->tried.entry;
        char path[PATH_MAX];
        int r;

        r = fd < 0 ? error_errno(fd, "cannot open it") : inode_read(fd, false, &tree->tried);
        if (r < 0)
                return r;
        if (unlinkat(builder->root_fd, name, S_ISDIR(entry->mode) ? AT_REMOVEDIR : 0) < 0)
                return error_errno(-errno, "cannot delete its trial copy");

        for (size_t i = 0; i < tried->n_xattrs; i++)
                if (!erofs_holds_xattr(&tried->xattrs[i]))
                        omissions_add(&builder->xattrs, "%s of \"%s\" (EROFS cannot hold it)",
                                      tried->xattrs[i].name, node_path(node, path));
                else if (!buffer_append(&tree->xattrs, &tried->xattrs[i], sizeof(*tried->xattrs)))
                        return error_oom();

        entry->mode = tried->mode;
        return 0;
}

static void use_xattrs(const struct shared_tree *tree, struct tar_entry *entry)
{
        entry->xattrs = (const void *) tree->xattrs.data;
        entry->n_xattrs = tree->xattrs.size / sizeof(*entry->xattrs);
}

int shared_tree_add(struct builder *builder, struct node *node, const struct tar_entry *entry, bool tried)
{
        const bool has_content = S_ISREG(entry->mode) && entry->size > 0;
        struct shared_tree *tree = builder->shared;
        struct tar_entry kept = *entry;
        int r;

        tree->xattrs.size = 0;
        r = tried ? take_tried(builder, node, node->name, &kept) : 0;
        if (r < 0)
                return r;
        use_xattrs(tree, &kept);
        node->type = IFTODT(entry->mode);

        if (S_ISLNK(entry->mode)) {
                kept.mode = S_IFLNK | 0777;
                node->number = tree->targets.size;
                if (!buffer_append(&tree->targets, entry->link, strlen(entry->link) + 1))
                        return error_oom();
        }
        return erofs_add_inode(tree->image, &kept,
                               has_content ? DATA_PATH(builder->options.shared_as, node->number) : NULL,
                               &node->nid);
}

int shared_tree_read_link(const struct builder *builder, const struct node *symlink,
                          char buffer[static PATH_MAX])
{
        text_copy(buffer, PATH_MAX, builder->shared->targets.data + symlink->number);
        return 0;
}

int shared_tree_copy(struct builder *builder, const struct node *node, int fd, uint64_t size)
{
        struct data_files *files = builder->options.data_files;
        _cleanup_free_ char *buffer = malloc(COPY_SIZE);
        _cleanup_close_ int input = inode_reopen(fd);
        struct tar_extent extent = { 0 };
        int r;

        r = input < 0 ? input : !buffer ? error_oom() : data_files_begin(files, node->number, size);
        while (r >= 0 && (r = inode_next_extent(input, size, &extent)) > 0)
                for (uint64_t done = 0; r >= 0 && done < extent.size; done += COPY_SIZE) {
                        const size_t wanted = MIN(extent.size - done, COPY_SIZE);
                        const ssize_t n = pread_all(input, buffer, wanted, extent.offset + done);

                        r = n != (ssize_t) wanted ? error_errno(n < 0 ? (int) n : -EIO, "cannot copy it")
                                                  : data_files_write(files, buffer, n, extent.offset + done);
                }
        return r < 0 ? r : data_files_end(files, 0);
}

static int compare_links(const void *a, const void *b)
{
        const struct link *x = a, *y = b;

        return (x->nid > y->nid) - (x->nid < y->nid);
}

static struct link *find_link(const struct shared_tree *tree, const struct node *node)
{
        struct link **found = tfind(&(struct link){ .nid = node->nid }, &tree->links, compare_links);

        return found ? *found : NULL;
}

/* Only a file's first name has its number. */
static uint64_t size_of(const struct builder *builder, const struct node *node)
{
        return node->kind == NODE_FILE ? data_files_size(builder->options.data_files, node->number) : 0;
}

int shared_tree_link(struct builder *builder, struct node *node, const struct node *target)
{
        struct shared_tree *tree = builder->shared;
        struct link *link = find_link(tree, target);

        if (!link) {
                link = malloc(sizeof(*link));
                if (link)
                        *link = (struct link){ target->nid, 1, size_of(builder, target) };
                if (!link || !tsearch(link, &tree->links, compare_links)) {
                        free(link);
                        return error_oom();
                }
        }

        node->type = target->type;
        if (target->kind == NODE_SYMLINK)
                node->number = target->number;
        return erofs_set_links(tree->image, link->nid, ++link->n_names);
}

/* Its inode stays in the image, out of reach, and its data file stays for the tar. */
int shared_tree_remove(struct builder *builder, const struct node *node)
{
        struct link *link = node->kind == NODE_DIRECTORY ? NULL : find_link(builder->shared, node);

        if (link && --link->n_names > 0)
                return erofs_set_links(builder->shared->image, link->nid, link->n_names);

        builder->inodes--;
        builder->size -= link ? link->size : size_of(builder, node);
        return 0;
}

static int try_directory(struct builder *builder, struct node *node, struct tar_entry *entry)
{
        static const char name[] = "directory";
        _cleanup_close_ int fd =
                mkdirat(builder->root_fd, name, 0700) < 0 ? -errno : directory_open(builder->root_fd, name);

        if (fd < 0)
                return error_errno(fd, "cannot create its trial copy");
        return builder_set_attributes(builder, node, entry, fd) ?: take_tried(builder, node, name, entry);
}

int shared_tree_close_directory(struct builder *builder, struct node *node, const struct tar_entry *entry,
                                bool opaque)
{
        const struct tar_xattr marker = { opaque_xattr(false), "y", 1 };
        _cleanup_free_ struct erofs_child *children = NULL;
        struct shared_tree *tree = builder->shared;
        struct erofs_child added = { 0 };
        struct tar_entry kept = *entry;
        size_t n = 0;
        int r;

        tree->xattrs.size = 0;
        r = shared_tree_must_try(entry) ? try_directory(builder, node, &kept) : 0;
        if (r < 0)
                return r;

        for (const struct node *child = node->children; child; child = child->sibling)
                n += node_on_disk(child);
        children = calloc(n + 2, sizeof(*children));
        if (!children || (opaque && !buffer_append(&tree->xattrs, &marker, sizeof(marker))))
                return error_oom();
        use_xattrs(tree, &kept);

        n = 0;
        for (const struct node *child = node->children; child; child = child->sibling)
                if (node_on_disk(child))
                        children[n++] =
                                (struct erofs_child){ child->name, child->nid,
                                                      child->kind == NODE_DIRECTORY ? child->number : 0,
                                                      DTTOIF(child->type) };

        r = erofs_add_directory(tree->image, &kept, children, n, node->parent ? &added : NULL);
        node->nid = added.nid;
        node->number = added.parent_field;
        node->type = DT_DIR;
        return r;
}

int shared_tree_finish(struct builder *builder)
{
        int r;

        if (unlinkat(builder->layer_fd, LAYER_TREE, AT_REMOVEDIR) < 0)
                return error_errno(-errno, "cannot delete its directory for trial copies");

        r = data_files_finish(builder->options.data_files, builder->layer_fd, SHARED_FILE_TABLE,
                              &builder->disk_size);
        builder_count(builder, builder->layer_fd, SHARED_METADATA);
        builder_count(builder, builder->layer_fd, SHARED_FILE_TABLE);
        return r;
}
