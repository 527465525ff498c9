/* SPDX-License-Identifier: Apache-2.0 */
#include "change/compare.h"

#include <string.h>

#include "base/error.h"
#include "tar/path.h"
#include "unpack/lowers.h"
#include "unpack/nodes.h"

struct walk {
        enum compare_style style;
        int (*visit)(void *userdata, const struct change *change);
        void *userdata;
        struct lowers *top, *base;
        struct inode inode;
        char path[PATH_MAX];
};

/* How a directory stands to the base. */
enum relation {
        MERGED,
        REPLACING, /* the base has it too, but none of its content shows */
        NEW,
};

/* One directory's names. Each is stored after WHITEOUT_PREFIX, so that it can be sorted either way. */
struct listing {
        struct buffer text;
        struct name {
                const char *plain;
                const char *key;
        } * names;
        size_t n;
};

static void listing_free(struct listing *listing)
{
        buffer_free(&listing->text);
        free(listing->names);
}

static int listing_add(void *userdata, const char *name)
{
        struct listing *listing = userdata;

        listing->n++;
        buffer_append(&listing->text, WHITEOUT_PREFIX, strlen(WHITEOUT_PREFIX));
        buffer_append(&listing->text, name, strlen(name) + 1);
        return listing->text.failed ? error_oom() : 0;
}

static int compare_names(const void *a, const void *b)
{
        return strcmp(((const struct name *) a)->key, ((const struct name *) b)->key);
}

static int listing_sort_unique(struct listing *listing)
{
        const char *text = listing->text.data;
        size_t kept = 0;

        listing->names = calloc(listing->n + 1, sizeof(*listing->names));
        if (!listing->names)
                return error_oom();

        for (size_t i = 0; i < listing->n; i++, text += strlen(text) + 1)
                listing->names[i].key = listing->names[i].plain = text + strlen(WHITEOUT_PREFIX);
        qsort(listing->names, listing->n, sizeof(*listing->names), compare_names);

        for (size_t i = 0; i < listing->n; i++)
                if (kept == 0 || compare_names(&listing->names[kept - 1], &listing->names[i]) != 0)
                        listing->names[kept++] = listing->names[i];
        listing->n = kept;
        return 0;
}

/* Makes `path` that of a name in the directory that is its first `length` bytes. */
static int set_name(struct walk *walk, size_t length, const char *name)
{
        if (length + 1 + strlen(name) >= sizeof(walk->path))
                return error_set(-ENAMETOOLONG, "a path is longer than %d bytes: \"/%.200s...\"",
                                 PATH_MAX - 1, walk->path);

        if (length > 0)
                walk->path[length++] = '/';
        (void) stpcpy(walk->path + length, name);
        return 0;
}

static int sort_as_tar(struct walk *walk, size_t length, struct listing *listing)
{
        for (size_t i = 0; i < listing->n; i++) {
                struct stat st;
                int r;

                r = set_name(walk, length, listing->names[i].plain);
                if (r >= 0)
                        r = lowers_find(walk->top, walk->path, &st, NULL);
                if (r < 0)
                        return r;
                if (r == 0)
                        listing->names[i].key -= strlen(WHITEOUT_PREFIX);
        }

        qsort(listing->names, listing->n, sizeof(*listing->names), compare_names);
        return 0;
}

static int read_inode(struct walk *walk, int fd)
{
        int r = inode_read(fd, &walk->inode);

        if (r >= 0 && walk->inode.indirect)
                r = error_set(-EOPNOTSUPP, "it was written through a mount with redirect_dir or metacopy on");
        return r < 0 ? error_prefix(r, "file \"/%s\"", walk->path) : 0;
}

/* Reports the change at `path`. Returns 1 for a directory to go into. */
static int visit_path(struct walk *walk, enum relation parent, enum relation *ret)
{
        const bool base_matters = parent == MERGED || (parent == REPLACING && walk->style == COMPARE_LIST);
        struct change change = { .path = walk->path, .inode = &walk->inode };
        _cleanup_close_ int fd = -EBADF;
        struct stat st, old;
        int r, existed;

        existed = base_matters ? lowers_find(walk->base, walk->path, &old, NULL) : 0;
        r = existed < 0 ? existed : lowers_find(walk->top, walk->path, &st, &fd);
        if (r < 0 || (r == 0 && !existed))
                return r;
        if (r == 0)
                return walk->visit(walk->userdata, &(struct change){ .kind = LAMINA_CHANGE_DELETED,
                                                                     .path = walk->path,
                                                                     .mode = old.st_mode,
                                                                     .fd = -EBADF });

        *ret = NEW;
        if (S_ISDIR(st.st_mode) && existed && S_ISDIR(old.st_mode)) {
                r = parent == REPLACING ? 1 : lowers_hide_below(walk->top, walk->path);
                if (r < 0)
                        return r;
                *ret = r > 0 ? REPLACING : MERGED;
        }

        r = read_inode(walk, fd);
        if (r < 0)
                return r;

        change.kind = existed ? LAMINA_CHANGE_CHANGED : LAMINA_CHANGE_ADDED;
        change.mode = st.st_mode;
        change.replaces = *ret == REPLACING;
        change.fd = fd;
        r = walk->visit(walk->userdata, &change);
        return r < 0 ? r : S_ISDIR(st.st_mode);
}

/* Holds no descriptor and no large buffer while it recurses. */
static int walk_directory(struct walk *walk, unsigned depth, enum relation relation)
{
        const size_t length = depth > 0 ? strlen(walk->path) : 0;
        _cleanup_(listing_free) struct listing listing = { 0 };
        int r;

        r = lowers_list(walk->top, walk->path, listing_add, &listing);
        if (r >= 0 && relation == REPLACING && walk->style == COMPARE_LIST)
                r = lowers_list(walk->base, walk->path, listing_add, &listing);
        if (r >= 0)
                r = listing_sort_unique(&listing);
        if (r < 0)
                return error_prefix(r, "directory \"/%s\"", walk->path);
        if (listing.n > 0 && depth == NODES_DEPTH_MAX)
                return error_set(-ENAMETOOLONG, "a path is more than %d levels deep: \"/%.200s...\"",
                                 NODES_DEPTH_MAX, walk->path);

        if (walk->style == COMPARE_TAR && relation == MERGED)
                r = sort_as_tar(walk, length, &listing);

        for (size_t i = 0; r >= 0 && i < listing.n; i++) {
                enum relation child = NEW;

                r = set_name(walk, length, listing.names[i].plain);
                if (r >= 0)
                        r = visit_path(walk, relation, &child);
                if (r > 0)
                        r = walk_directory(walk, depth + 1, child);
        }
        return r;
}

/* Every upper directory has a root, so that counts as a change only where more than its time differs. */
static int visit_root(struct walk *walk, bool replaces)
{
        struct stat st, old = { .st_mode = S_IFDIR | 0755 };
        _cleanup_close_ int fd = -EBADF;
        int r;

        r = lowers_find(walk->base, walk->path, &old, NULL);
        if (r >= 0)
                r = lowers_find(walk->top, walk->path, &st, &fd);
        if (r <= 0)
                return r;

        r = read_inode(walk, fd);
        if (r < 0)
                return r;
        if (!replaces && st.st_mode == old.st_mode && st.st_uid == old.st_uid && st.st_gid == old.st_gid &&
            walk->inode.entry.n_xattrs == 0)
                return 0;

        return walk->visit(walk->userdata, &(struct change){ LAMINA_CHANGE_CHANGED, walk->path, st.st_mode,
                                                             replaces, fd, &walk->inode });
}

int changes_compare(const struct change_set *set, enum compare_style style,
                    int (*visit)(void *userdata, const struct change *change), void *userdata)
{
        const enum relation relation = set->base.n_paths == 0 ? NEW : set->hides_base ? REPLACING : MERGED;
        struct walk walk = { .style = style, .visit = visit, .userdata = userdata, .path = "." };
        int r;

        r = lowers_new(&set->top, set->user_xattr, &walk.top);
        if (r >= 0)
                r = lowers_new(&set->base, set->user_xattr, &walk.base);
        if (r >= 0)
                r = visit_root(&walk, relation == REPLACING);
        if (r >= 0)
                r = walk_directory(&walk, 0, relation);

        lowers_freep(&walk.top);
        lowers_freep(&walk.base);
        inode_free(&walk.inode);
        return r;
}
