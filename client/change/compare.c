/* SPDX-License-Identifier: Apache-2.0 */
#include "change/compare.h"

#include <string.h>

#include "base/error.h"
#include "tar/path.h"
#include "unpack/lowers.h"
#include "unpack/nodes.h"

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

/* A directory that is being walked. It holds no descriptor. */
struct level {
        struct listing listing;
        size_t next;
        size_t length; /* of its path */
        enum relation relation;
        bool withheld; /* only the init layer brought it up, so it is reported only for a change in it */
};

struct walk {
        const struct change_set *set;
        enum compare_style style;
        int (*visit)(void *userdata, const struct change *change);
        void *userdata;
        struct lowers *top, *base;
        struct init_files *init;
        struct inode inode;
        char path[PATH_MAX];
        size_t depth; /* how many levels are in use */
        struct level levels[NODES_DEPTH_MAX + 1];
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

static int read_inode(struct walk *walk, struct lower_file *file)
{
        int r = lowers_read(walk->top, file, &walk->inode);

        if (r >= 0 && walk->inode.indirect)
                r = error_set(-EOPNOTSUPP, "it was written through a mount with redirect_dir or metacopy on");
        return r < 0 ? error_prefix(r, "file \"/%s\"", walk->path) : 0;
}

static int report_withheld(struct walk *walk, struct level *level)
{
        const char separator = TAKE_VALUE(walk->path[level->length], '\0');
        struct change change = { .kind = LAMINA_CHANGE_ADDED, .path = walk->path, .inode = &walk->inode };
        LOWER_FILE(file);
        struct stat st;
        int r;

        r = lowers_find(walk->top, walk->path, &st, &file);
        if (r > 0) {
                change.mode = st.st_mode;
                change.fd = file.fd;
                r = read_inode(walk, &file) ?: walk->visit(walk->userdata, &change);
        }

        walk->path[level->length] = separator;
        level->withheld = false;
        return r;
}

/* `file` is NULL for a deletion. */
static int report(struct walk *walk, struct change *change, struct lower_file *file)
{
        int r = 0;

        for (size_t i = 0; r >= 0 && walk->init && i < walk->depth; i++)
                if (walk->levels[i].withheld)
                        r = report_withheld(walk, &walk->levels[i]);
        if (r >= 0 && file) {
                r = read_inode(walk, file);
                change->fd = file->fd;
        }
        return r < 0 ? r : walk->visit(walk->userdata, change);
}

/* What the top trees have at `path`. */
struct found {
        struct stat st;
        struct lower_file file;
        bool exists;
        bool untouched; /* they have neither it nor its whiteout, but for an unchanged init file */
        enum init_match init;
};

static void found_done(struct found *found)
{
        lower_file_done(&found->file);
}

static int find_in_top(struct walk *walk, bool in_base, struct found *found)
{
        size_t index = 0;
        struct stat below;
        int r;

        r = lowers_find_from(walk->top, &index, walk->path, &found->st, &found->file);
        found->exists = r > 0;
        if (r <= 0 || index > 0 || !walk->init)
                return r;

        r = init_files_match(walk->init, walk->path, found->file.fd, &found->st);
        if (r < 0)
                return error_prefix(r, "file \"/%s\"", walk->path);

        index = 1;
        if (r == INIT_UNCHANGED) {
                lower_file_done(&found->file);
                r = lowers_find_from(walk->top, &index, walk->path, &found->st, &found->file);
                found->exists = r > 0;
                found->untouched = index >= walk->set->top.n_paths;
                return r;
        }

        found->init = r;
        if (r != INIT_DIRECTORY && r != INIT_MOVED)
                return 0;

        /* Where the image has the name too, it may be the image's file that was copied up. */
        r = in_base ? 1 : lowers_find_from(walk->top, &index, walk->path, &below, NULL);
        if (r > 0)
                found->init = found->init == INIT_MOVED ? INIT_COPIED : INIT_NONE;
        return r;
}

/* Reports the change at `path`. Returns 1 for a directory to go into, and then begins to fill `child`. */
static int visit_path(struct walk *walk, enum relation parent, struct level *child)
{
        const bool base_matters = parent == MERGED || (parent == REPLACING && walk->style == COMPARE_LIST);
        _cleanup_(found_done) struct found found = { .file.fd = -EBADF };
        struct stat old;
        int r, existed;

        existed = base_matters ? lowers_find(walk->base, walk->path, &old, NULL) : 0;
        r = existed < 0 ? existed : find_in_top(walk, existed, &found);
        if (r < 0)
                return r;

        if (!found.exists && (!existed || (found.untouched && parent == MERGED)))
                return 0;
        if (!found.exists)
                return report(walk,
                              &(struct change){ .kind = LAMINA_CHANGE_DELETED,
                                                .path = walk->path,
                                                .mode = old.st_mode,
                                                .fd = -EBADF },
                              NULL);

        *child = (struct level){ .relation = NEW, .withheld = found.init == INIT_DIRECTORY };
        if (child->withheld)
                return 1;

        if (S_ISDIR(found.st.st_mode) && existed && S_ISDIR(old.st_mode)) {
                r = parent == REPLACING ? 1 : lowers_hide_below(walk->top, walk->path);
                if (r < 0)
                        return r;
                child->relation = r > 0 ? REPLACING : MERGED;
        }

        r = report(walk,
                   &(struct change){ existed ? LAMINA_CHANGE_CHANGED : LAMINA_CHANGE_ADDED, walk->path,
                                     found.st.st_mode, child->relation == REPLACING, -EBADF, &walk->inode,
                                     found.init },
                   &found.file);
        return r < 0 ? r : S_ISDIR(found.st.st_mode);
}

/* Lists the directory at `path`, and makes it the innermost level. */
static int descend(struct walk *walk, const struct level *child)
{
        const size_t depth = walk->depth++;
        struct level *level = &walk->levels[depth];
        int r;

        *level = *child;
        level->length = depth > 0 ? strlen(walk->path) : 0;

        r = lowers_list(walk->top, walk->path, listing_add, &level->listing);
        if (r >= 0 && level->relation == REPLACING && walk->style == COMPARE_LIST)
                r = lowers_list(walk->base, walk->path, listing_add, &level->listing);
        if (r >= 0)
                r = listing_sort_unique(&level->listing);
        if (r < 0)
                return error_prefix(r, "directory \"/%s\"", walk->path);
        if (level->listing.n > 0 && depth == NODES_DEPTH_MAX)
                return error_set(-ENAMETOOLONG, "a path is more than %d levels deep: \"/%.200s...\"",
                                 NODES_DEPTH_MAX, walk->path);

        return walk->style == COMPARE_TAR && level->relation == MERGED
                       ? sort_as_tar(walk, level->length, &level->listing)
                       : 0;
}

/* Without recursion, since the caller's stack may be small. */
static int walk_tree(struct walk *walk, enum relation relation)
{
        int r = descend(walk, &(struct level){ .relation = relation });

        while (walk->depth > 0) {
                struct level *level = &walk->levels[walk->depth - 1], child;

                if (r < 0 || level->next == level->listing.n) {
                        listing_free(&level->listing);
                        walk->depth--;
                        continue;
                }

                r = set_name(walk, level->length, level->listing.names[level->next++].plain);
                if (r >= 0)
                        r = visit_path(walk, level->relation, &child);
                if (r > 0)
                        r = descend(walk, &child);
        }
        return r;
}

bool same_attributes(const struct tar_entry *a, const struct tar_entry *b)
{
        if (a->mode != b->mode || a->uid != b->uid || a->gid != b->gid || a->n_xattrs != b->n_xattrs)
                return false;

        for (size_t i = 0; i < a->n_xattrs; i++)
                if (strcmp(a->xattrs[i].name, b->xattrs[i].name) != 0 ||
                    a->xattrs[i].size != b->xattrs[i].size ||
                    memcmp(a->xattrs[i].value, b->xattrs[i].value, a->xattrs[i].size) != 0)
                        return false;
        return true;
}

/* Every upper directory has a root, so that counts as a change only where more than its time differs. */
static int visit_root(struct walk *walk, bool replaces)
{
        _cleanup_(inode_free) struct inode old = { .entry.mode = S_IFDIR | 0755 };
        LOWER_FILE(file);
        struct stat st;
        int r;

        r = lowers_describe(walk->base, walk->path, &old);
        if (r >= 0)
                r = lowers_find(walk->top, walk->path, &st, &file);
        if (r <= 0)
                return r;

        r = read_inode(walk, &file);
        if (r < 0)
                return r;
        if (!replaces && !walk->inode.nested && same_attributes(&walk->inode.entry, &old.entry))
                return 0;

        return walk->visit(walk->userdata, &(struct change){ LAMINA_CHANGE_CHANGED, walk->path, st.st_mode,
                                                             replaces, file.fd, &walk->inode, INIT_NONE });
}

int changes_compare(const struct change_set *set, enum compare_style style,
                    int (*visit)(void *userdata, const struct change *change), void *userdata)
{
        const enum relation relation = set->base.n_paths == 0 ? NEW : set->hides_base ? REPLACING : MERGED;
        _cleanup_free_ struct walk *walk = calloc(1, sizeof(*walk));
        int r;

        if (!walk)
                return error_oom();

        walk->set = set;
        walk->style = style;
        walk->visit = visit;
        walk->userdata = userdata;
        walk->path[0] = '.';

        r = lowers_new(&set->top, set->user_xattr, &walk->top);
        if (r >= 0)
                r = lowers_new(&set->base, set->user_xattr, &walk->base);
        if (r >= 0 && set->init)
                r = init_files_new(set->top.dir_fd, set->init, set->user_xattr, &walk->init);
        if (r >= 0)
                r = visit_root(walk, relation == REPLACING);
        if (r >= 0)
                r = walk_tree(walk, relation);

        lowers_freep(&walk->top);
        lowers_freep(&walk->base);
        init_files_freep(&walk->init);
        inode_free(&walk->inode);
        return r;
}
