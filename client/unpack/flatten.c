/* SPDX-License-Identifier: Apache-2.0 */
#include "unpack/flatten.h"

#include <search.h>
#include <string.h>

#include "base/error.h"
#include "erofs/image-writer.h"
#include "unpack/lowers.h"
#include "unpack/nodes.h"

/* A directory whose children are being written. */
struct level {
        struct buffer names;
        struct erofs_child *children;
        size_t n_names, n_visited, n_kept;
        size_t path_length;
};

struct flattening {
        struct lowers *lowers;
        struct erofs_writer *writer;
        void *links; /* a tsearch() tree of struct link */
        struct inode inode;
        char path[PATH_MAX];
        size_t depth;
        struct level levels[NODES_DEPTH_MAX + 1];
};

/* An inode with several names. */
struct link {
        uint64_t key[2];
        uint32_t nid;
};

static void level_free(struct level *level)
{
        buffer_free(&level->names);
        free(level->children);
        *level = (struct level){ 0 };
}

static void flattening_freep(struct flattening **pointer)
{
        struct flattening *f = *pointer;

        if (!f)
                return;

        while (f->depth > 0)
                level_free(&f->levels[--f->depth]);
        tdestroy(f->links, free);
        inode_free(&f->inode);
        erofs_writer_freep(&f->writer);
        lowers_freep(&f->lowers);
        free(f);
}

static int add_name(void *userdata, const char *name)
{
        struct level *level = userdata;

        level->n_names++;
        return buffer_append(&level->names, name, strlen(name) + 1) ? 0 : error_oom();
}

static int too_deep(void)
{
        return error_set(-EBADMSG, "a metadata image has a path that no layer can have");
}

static int enter(struct flattening *f)
{
        struct level *level = &f->levels[f->depth];
        const char *name;
        int r;

        if (f->depth == ELEMENTSOF(f->levels))
                return too_deep();

        level->path_length = f->depth++ > 0 ? strlen(f->path) : 0;
        r = lowers_list(f->lowers, f->path, add_name, level);
        if (r < 0)
                return r;

        level->children = calloc(level->n_names + 2, sizeof(*level->children));
        if (!level->children)
                return error_oom();

        name = level->names.data;
        for (size_t i = 0; i < level->n_names; i++, name += strlen(name) + 1)
                level->children[i].name = name;
        qsort(level->children, level->n_names, sizeof(*level->children), erofs_child_compare);
        return 0;
}

static int leave(struct flattening *f)
{
        struct level *level = &f->levels[f->depth - 1], *parent = f->depth > 1 ? level - 1 : NULL;
        int r;

        (void) stpcpy(f->path + level->path_length, parent ? "" : ".");
        r = lowers_describe(f->lowers, f->path, &f->inode);
        if (r >= 0)
                r = erofs_add_directory(f->writer, &f->inode.entry, level->children, level->n_kept,
                                        parent ? &parent->children[parent->n_kept - 1] : NULL);

        level_free(level);
        f->depth--;
        return r;
}

static int compare_links(const void *a, const void *b)
{
        return memcmp(a, b, sizeof(((const struct link *) a)->key));
}

/* As through overlayfs, the count of links includes the names that an upper layer hides. */
static int add_inode(struct flattening *f, uint32_t *ret_nid)
{
        const struct inode *inode = &f->inode;
        const struct link wanted = { .key = { inode->st.st_dev, inode->st.st_ino } };
        struct link *link, **found = tfind(&wanted, &f->links, compare_links);
        int r;

        if (found) {
                *ret_nid = (*found)->nid;
                return 0;
        }

        r = erofs_add_inode(f->writer, &inode->entry, inode->redirect[0] ? inode->redirect : NULL, ret_nid);
        if (r < 0 || inode->st.st_nlink <= 1)
                return r;

        link = malloc(sizeof(*link));
        if (link)
                *link = (struct link){ { wanted.key[0], wanted.key[1] }, *ret_nid };
        if (!link || !tsearch(link, &f->links, compare_links)) {
                free(link);
                return error_oom();
        }
        return erofs_set_links(f->writer, *ret_nid, inode->st.st_nlink);
}

/* The children that show move to the front of the array. */
static int visit_next(struct flattening *f, struct level *level)
{
        const char *name = level->children[level->n_visited++].name;
        char *end = f->path + level->path_length;
        struct erofs_child *child;
        int r;

        if (level->n_visited < level->n_names && strcmp(name, level->children[level->n_visited].name) == 0)
                return 0;
        if (level->path_length + (level->path_length > 0) + strlen(name) >= sizeof(f->path))
                return too_deep();

        (void) stpcpy(level->path_length > 0 ? stpcpy(end, "/") : end, name);
        r = lowers_describe(f->lowers, f->path, &f->inode);
        if (r <= 0)
                return r;

        child = &level->children[level->n_kept++];
        *child = (struct erofs_child){ .name = name, .mode = f->inode.st.st_mode };
        return S_ISDIR(child->mode) ? enter(f) : add_inode(f, &child->nid);
}

/* So that damage is never copied into an image with a good checksum. */
static int verify_images(const struct lower_trees *trees)
{
        for (size_t i = 0; i < trees->n_paths; i++) {
                const int r = erofs_verify(trees->dir_fd, trees->paths[i]);

                if (r < 0)
                        return error_prefix(r, "%s", trees->paths[i]);
        }
        return 0;
}

int flatten(const struct lower_trees *trees, int fd)
{
        _cleanup_(flattening_freep) struct flattening *f = calloc(1, sizeof(*f));
        int r;

        if (!f)
                return error_oom();

        f->path[0] = '.';
        r = verify_images(trees) ?: lowers_new(trees, false, &f->lowers) ?: erofs_writer_new(fd, &f->writer);
        if (r >= 0)
                r = enter(f);

        while (r >= 0 && f->depth > 0) {
                struct level *level = &f->levels[f->depth - 1];

                r = level->n_visited < level->n_names ? visit_next(f, level) : leave(f);
        }
        return r;
}
