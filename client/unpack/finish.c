/* SPDX-License-Identifier: Apache-2.0 */
/* The half of unpacking that needs the layers below. */
#include <string.h>
#include <sys/xattr.h>

#include "unpack/extract.h"
#include "unpack/inode.h"
#include "unpack/lowers.h"
#include "unpack/shared-tree.h"

#define NODES_PER_REPORT 512

struct finish {
        struct unpack *unpack;
        struct builder *builder;
        struct lowers *lowers;
        struct inode inode;
        char path[PATH_MAX]; /* of the node being visited */
};

/*
 * A link to the lower inode would change its link count, so the first name gets a copy and the rest share
 * it.
 */
static int make_lower_link(struct finish *f, struct node *node)
{
        struct node *target = node->link;
        LOWER_FILE(file);
        char path[PATH_MAX];
        struct stat st = { 0 };
        int r;

        node->number = 0;
        if (target->link)
                return builder_make_link(f->builder, node, target->link);

        node_path(target, path);
        r = lowers_resolve(f->lowers, path, false) ?: lowers_find(f->lowers, path, &st, &file);
        if (r < 0)
                return r;
        if (r == 0)
                return error_set(
                        -EBADMSG,
                        "it is a hardlink to \"%s\", which is neither earlier in the tar nor in a layer below",
                        node_path(target, path));
        if (S_ISDIR(st.st_mode))
                return error_set(-EBADMSG, "it is a hardlink to the directory \"%s\"", path);

        target->link = node;
        return lowers_read(f->lowers, &file, &f->inode)
                       ?: builder_make_copy(f->builder, node, &f->inode, file.fd);
}

/*
 * Turns a node's notes into overlayfs's markers, but only where they hide something: a whiteout in a
 * directory that merges with nothing would be listed. Afterwards `opaque` says whether to mark the directory.
 */
static int place_markers(struct finish *f, struct node *node)
{
        const bool hides = node->whiteout || node->kind == NODE_OMITTED;
        const bool absent = node->kind == NODE_NONE || node->kind == NODE_OMITTED;
        struct stat st;
        int r = 0;

        if (!node->covered && (absent || node->kind == NODE_DIRECTORY) && (hides || node->opaque))
                r = lowers_find(f->lowers, f->path, &st, NULL);
        if (r < 0)
                return r;

        if (absent && hides) {
                node->kind = NODE_OMITTED;
                return r > 0 ? builder_make_whiteout(f->builder, node) : 0;
        }

        node->opaque = r > 0 && S_ISDIR(st.st_mode);
        return node->opaque ? builder_make_directory(f->builder, node) : 0;
}

/* Where a symlink replaces a directory, whiteouts below it are about what that directory held. */
static int settle_linked_whiteouts(struct finish *f)
{
        for (const struct linked_whiteout *each = f->unpack->linked_whiteouts; each; each = each->next) {
                struct stat st;
                int r = lowers_find(f->lowers, node_path(each->link, f->path), &st, NULL);

                if (r < 0)
                        return r;
                if (r == 0 || !S_ISDIR(st.st_mode))
                        node_hide(each->target, each->opaque);
        }
        return 0;
}

static int complete_node(struct finish *f, struct node *node)
{
        int r;

        node->covered = node->parent && (node->parent->covered || node->parent->opaque);
        r = node->kind == NODE_LOWER_LINK ? make_lower_link(f, node) : 0;
        return r < 0 ? r : place_markers(f, node);
}

/* A directory that the tar only implies is not meant to change the one below. */
static int describe_directory(struct finish *f, const struct node *node, struct tar_entry *ret)
{
        const struct listed_directory *listed = node->listed;
        int r;

        if (listed) {
                *ret = (struct tar_entry){
                        .mode = listed->mode,
                        .uid = listed->uid,
                        .gid = listed->gid,
                        .mtime = listed->mtime,
                        .atime = listed->atime,
                        .xattrs = listed->xattrs,
                        .n_xattrs = listed->n_xattrs,
                };
                return 0;
        }

        *ret = (struct tar_entry){ .mode = S_IFDIR | 0755 };
        r = node->covered || node->whiteout ? 0 : lowers_describe(f->lowers, f->path, &f->inode);
        if (r > 0 && S_ISDIR(f->inode.st.st_mode))
                *ret = f->inode.entry;
        return r < 0 ? r : 0;
}

static int close_directory(struct finish *f, struct node *node)
{
        /* Overlayfs ignores the marker on a layer's root; the stack is cut there instead. */
        const bool marked = node->opaque && node->parent;
        uint64_t n_children = 0;
        struct tar_entry entry;
        int fd, r;

        r = describe_directory(f, node, &entry);
        if (r < 0 || f->builder->shared)
                return r < 0 ? r : shared_tree_close_directory(f->builder, node, &entry, marked);

        fd = builder_open_directory(f->builder, node);
        if (fd < 0)
                return fd;
        if (marked && fsetxattr(fd, opaque_xattr(f->builder->options.user_xattr), "y", 1, 0) < 0)
                return error_errno(-errno, "cannot mark it as opaque");

        r = builder_set_attributes(f->builder, node, &entry, fd);
        builder_count(f->builder, fd, "");
        for (const struct node *child = node->children; child; child = child->sibling)
                n_children += node_on_disk(child);
        node->fingerprint += fingerprint_directory(n_children, marked);
        return r;
}

static int close_node(struct finish *f, struct node *node)
{
        int r = node->kind == NODE_DIRECTORY ? close_directory(f, node) : 0;

        if (r < 0 || !node_on_disk(node))
                return r;
        return reassembly_write(f->unpack->record, &(struct reassembly_item){ ITEM_NODE, node->fingerprint, 0,
                                                                              f->path, strlen(f->path) });
}

/* Never goes below a file, a symlink or a whiteout, so whiteouts that the tar has there do nothing. */
static int visit_all(struct finish *f, int (*visit)(struct finish *f, struct node *node))
{
        struct node *root = f->unpack->tree.root;
        uint64_t visited = 0;

        for (struct node *node = root; node;
             node = node_next(node, root, node->kind == NODE_DIRECTORY || node->kind == NODE_NONE)) {
                int r;

                node_path(node, f->path);
                r = visit(f, node);
                if (r < 0)
                        return error_prefix(r, "entry \"%s\"", f->path);

                r = ++visited % NODES_PER_REPORT == 0 ? unpack_report(f->unpack) : 0;
                if (r < 0)
                        return r;
        }
        return 0;
}

/* An image takes a directory after those in it. It has a checksum, so the record needs no fingerprints. */
static int close_image(struct finish *f)
{
        uint64_t visited = 0;

        for (struct node *node = node_first_leaf(f->unpack->tree.root); node; node = node_next_up(node)) {
                int r;

                if (node->kind != NODE_DIRECTORY)
                        continue;

                node_path(node, f->path);
                r = close_directory(f, node);
                if (r < 0)
                        return error_prefix(r, "entry \"%s\"", f->path);

                r = ++visited % NODES_PER_REPORT == 0 ? unpack_report(f->unpack) : 0;
                if (r < 0)
                        return r;
        }
        return shared_tree_finish(f->builder);
}

int unpack_finish(struct unpack *unpack, const struct lower_trees *lowers, struct unpack_result *ret)
{
        static const struct lower_trees none;
        struct finish f = { .unpack = unpack, .builder = &unpack->builder };
        int r;

        /* Making a name changes its directory's time, so directories are closed only once all names exist. */
        r = lowers_new(lowers ?: &none, f.builder->options.user_xattr, &f.lowers);
        if (r >= 0)
                r = settle_linked_whiteouts(&f) ?: visit_all(&f, complete_node);
        if (r >= 0)
                r = f.builder->shared ? close_image(&f) : visit_all(&f, close_node);
        if (r >= 0)
                r = reassembly_writer_finish(unpack->record);

        lowers_freep(&f.lowers);
        inode_free(&f.inode);
        if (r < 0)
                return r;

        r = early_flush_end(&unpack->early_flush);
        if (r < 0)
                return error_errno(r, "cannot flush its files");

        builder_count(f.builder, unpack->layer_fd, "");
        builder_count(f.builder, unpack->layer_fd, LAYER_REASSEMBLY);
        builder_count(f.builder, unpack->layer_fd, LAYER_DISPLACED);

        builder_warn(f.builder);
        *ret = (struct unpack_result){
                .diff_id = unpack->diff_id,
                .tar_size = unpack->tar_size,
                .size = f.builder->size,
                .disk_size = f.builder->disk_size + f.builder->block_size, /* with the spare record */
                .inodes = f.builder->inodes,
                .opaque_root = unpack->tree.root->opaque,
        };
        return 0;
}
