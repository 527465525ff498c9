/* SPDX-License-Identifier: Apache-2.0 */
#include "checkpoint/delta.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "base/tree.h"
#include "checkpoint/same.h"
#include "checkpoint/scan.h"
#include "unpack/lowers.h"

struct delta {
        const struct delta_sources *sources;
        struct sink *pulse;
        struct pack_report *report;
        struct scan scan;
        struct lowers *top, *base, *before, *own;
        struct init_files *init;
        struct tree_usage usage;
        int root_fd;
        bool doubts_contents;

        /* The file at hand. */
        size_t index;
        char path[PATH_MAX];
        struct inode inode, old;
        bool hides_base; /* for a directory */
};

void delta_freep(struct delta **pointer)
{
        struct delta *delta = TAKE_PTR(*pointer);

        if (!delta)
                return;

        scan_done(&delta->scan);
        lowers_freep(&delta->top);
        lowers_freep(&delta->base);
        lowers_freep(&delta->before);
        lowers_freep(&delta->own);
        init_files_freep(&delta->init);
        closep(&delta->root_fd);
        inode_free(&delta->inode);
        inode_free(&delta->old);
        free(delta);
}

static struct scanned *at_hand(const struct delta *delta)
{
        return &delta->scan.files[delta->index];
}

static void turn_to(struct delta *delta, size_t index)
{
        delta->index = index;
        scan_path(&delta->scan, index, delta->path);
}

static void want(struct delta *delta, size_t index)
{
        for (; !delta->scan.files[index].wanted; index = delta->scan.files[index].parent) {
                delta->scan.files[index].wanted = true;
                delta->usage.inodes++;
        }
}

/* Opens and reads the file at hand. Returns 0 if it has gone since the scan, or has become another kind. */
static int open_file(struct delta *delta, int *ret_fd)
{
        struct scanned *file = at_hand(delta);
        _cleanup_close_ int fd = file->gone ? -ENOENT : inode_open(delta->root_fd, delta->path);
        const struct stat *st = &delta->inode.st;
        int r;

        if (fd < 0 && fd != -ENOENT && fd != -ENOTDIR && fd != -ELOOP)
                return error_errno(fd, "cannot open it");

        r = fd < 0 ? 0 : inode_read(fd, delta->sources->now.user_xattr, &delta->inode);
        if (r < 0)
                return r;

        file->gone = fd < 0 || (st->st_mode & S_IFMT) != (file->mode & S_IFMT) || is_whiteout(st);
        if (file->gone)
                return delta->index == 0 ? error_set(-ENOENT, "it was deleted meanwhile") : 0;
        if (delta->inode.indirect)
                return error_set(-EOPNOTSUPP,
                                 "it was written through a mount with redirect_dir or metacopy on");

        file->stale |= !stamp_equal(file->stamp, stamp_file(file->path, st));
        *ret_fd = TAKE_FD(fd);
        return 1;
}

/* Returns 1 if the layer's parent has the file at hand, and no directory above it hides that. */
static int find_in_base(struct delta *delta, struct lower_file *ret)
{
        char directory[PATH_MAX];
        struct stat st;
        int r;

        r = lowers_hide_below(delta->top, scan_path(&delta->scan, at_hand(delta)->parent, directory));
        return r != 0 ? MIN(r, 0) : lowers_find(delta->base, delta->path, &st, ret);
}

/* Returns an enum init_match, in which a name that the parent has too counts as a commit counts it. */
static int match_init(struct delta *delta, int fd)
{
        int match, r;

        if (!delta->init || delta->index == 0)
                return INIT_NONE;

        match = init_files_match(delta->init, delta->path, fd, &delta->inode.st);
        r = match == INIT_DIRECTORY || match == INIT_MOVED ? find_in_base(delta, NULL) : 0;
        if (r > 0)
                return match == INIT_MOVED ? INIT_COPIED : INIT_NONE;
        return r < 0 ? r : match;
}

/* Returns 1 if the previous checkpoint has anything at this path, and then reads it. */
static int find_before(struct delta *delta, struct lower_file *ret)
{
        struct stat st;
        int r = lowers_find(delta->before, delta->path, &st, ret);

        return r <= 0 ? r : lowers_read(delta->before, ret, &delta->old) ?: 1;
}

/* An init file that is no change leaves the path to the parent. */
static int exclude(struct delta *delta, bool existed)
{
        LOWER_FILE(file);
        int r;

        at_hand(delta)->excluded = true;

        r = find_in_base(delta, &file);
        if (r == 0 && existed)
                want(delta, delta->index);
        if (r <= 0)
                return r;

        /* Only a file that a checkpoint has replaced or deleted comes from another tree than the parent's. */
        r = lowers_read(delta->base, &file, &delta->inode);
        if (r < 0 || (existed && same_status(&delta->inode.entry, &delta->old.entry)))
                return r;
        return error_set(-ESTALE, "the previous checkpoint has replaced the parent's");
}

static int differs(struct delta *delta, int fd, int old_fd, enum stamp_state state)
{
        const struct inode *now = &delta->inode;
        int r;

        if (!same_status(&now->entry, &delta->old.entry))
                return 1;
        if (S_ISDIR(now->st.st_mode))
                return 0;

        /* Which other names it has cannot be seen from here. */
        if (state == STAMP_UNKNOWN && (now->st.st_nlink > 1 || delta->old.st.st_nlink > 1))
                return 1;

        r = now->entry.size > 0 ? same_content(fd, old_fd, now->entry.size, delta->pulse) : 1;
        return r < 0 ? r : !r;
}

static int delete_if_lost(void *userdata, const char *name)
{
        struct delta *delta = userdata;
        const struct scanned *present = scan_find_child(&delta->scan, delta->index, name);
        char path[PATH_MAX + 1 + NAME_MAX];
        struct scanned *lost;
        struct stat st;
        int r;

        if (present)
                return 0;

        (void) snprintf(path, sizeof(path), "%s%s%s", delta->index ? delta->path : "",
                        delta->index ? "/" : "", name);
        r = lowers_find(delta->before, path, &st, NULL);
        if (r <= 0)
                return r;

        r = delta->hides_base ? 0 : lowers_find(delta->base, path, &st, NULL);
        if (r != 0)
                return MIN(r, 0);

        r = scan_add(&delta->scan, delta->index, name, &lost);
        if (r >= 0)
                lost->whiteout = true;
        return r;
}

static int compare_names(const void *a, const void *b, void *scan)
{
        return strcmp(scan_name(scan, a), scan_name(scan, b));
}

/* Finds what the previous checkpoint has in the directory at hand, and the layer has no more. */
static int find_deletions(struct delta *delta)
{
        const size_t directory = delta->index, first_lost = delta->scan.n;
        const size_t first = at_hand(delta)->first_child, end = first + at_hand(delta)->n_children;
        struct scan *scan = &delta->scan;
        int r;

        r = lowers_hide_below(delta->top, delta->path);
        if (r < 0)
                return r;

        delta->hides_base = r > 0;
        r = lowers_list(delta->hides_base ? delta->before : delta->own, delta->path, delete_if_lost, delta);

        /* Several trees may have listed one name. */
        qsort_r(scan->files + first_lost, scan->n - first_lost, sizeof(*scan->files), compare_names, scan);
        for (size_t i = first_lost; i < scan->n; i++)
                if (i == first_lost || compare_names(&scan->files[i - 1], &scan->files[i], scan) != 0)
                        want(delta, i);

        for (size_t i = first; r >= 0 && i < end; i++) {
                char path[PATH_MAX];
                struct stat st;

                r = scan->files[i].whiteout ? lowers_find(delta->before, scan_path(scan, i, path), &st, NULL)
                                            : 0;
                if (r > 0)
                        want(delta, i);
        }

        delta->index = directory;
        return MIN(r, 0);
}

/* Decides whether the new layer needs the file at hand. */
static int examine(struct delta *delta, enum stamp_state state)
{
        _cleanup_close_ int fd = -EBADF;
        LOWER_FILE(old);
        struct scanned *file = at_hand(delta);
        int r, existed, init;

        file->examined = true;
        r = open_file(delta, &fd);
        if (r == 0)
                want(delta, delta->index);
        if (r <= 0)
                return r;

        /* After its stamp was taken and before it is read, so that what a writer does later moves the stamp.
         */
        if (S_ISREG(file->mode) && !file->doubted)
                file->doubted = delta->doubts_contents ? !file->empty : !has_no_writer(fd);

        init = match_init(delta, fd);
        existed = init < 0 ? init : find_before(delta, &old);
        if (existed < 0)
                return existed;
        if (init == INIT_UNCHANGED)
                return exclude(delta, existed);

        /* A directory that only the init layer has comes with the first change in it. */
        r = existed ? differs(delta, fd, old.fd, state) : init != INIT_DIRECTORY;
        if (r > 0) {
                want(delta, delta->index);
                delta->usage.size += delta->inode.entry.size;
        }
        if (r >= 0 && existed && S_ISDIR(file->mode) && S_ISDIR(delta->old.st.st_mode))
                r = find_deletions(delta);
        return MIN(r, 0);
}

static int examine_at(struct delta *delta, size_t index, enum stamp_state state)
{
        int r;

        turn_to(delta, index);
        r = examine(delta, state);
        if (r < 0)
                return error_prefix(r, "file \"/%s\"", delta->path);
        return delta->pulse->write(delta->pulse, "", 0);
}

static int compare_inodes(const void *a, const void *b)
{
        return (*(const uint64_t *) a > *(const uint64_t *) b) -
               (*(const uint64_t *) a < *(const uint64_t *) b);
}

/* A hard link cannot lead into another layer, so a file comes with all its names or with none. */
static int complete_links(struct delta *delta)
{
        _cleanup_(buffer_free) struct buffer inodes = { 0 };
        const struct scan *scan = &delta->scan;
        size_t n;
        int r = 0;

        for (const struct scanned *file = scan->files; file < scan->files + scan->n; file++)
                if (file->linked && file->wanted &&
                    !buffer_append(&inodes, &file->inode, sizeof(file->inode)))
                        return error_oom();

        n = inodes.size / sizeof(uint64_t);
        if (n == 0)
                return 0;

        qsort(inodes.data, n, sizeof(uint64_t), compare_inodes);
        for (size_t i = 0; r >= 0 && i < scan->n; i++)
                if (scan->files[i].linked && !scan->files[i].wanted &&
                    bsearch(&scan->files[i].inode, inodes.data, n, sizeof(uint64_t), compare_inodes))
                        r = examine_at(delta, i, STAMP_UNKNOWN);
        return r;
}

static int open_trees(struct delta *delta)
{
        const struct delta_sources *sources = delta->sources;
        const struct change_set *now = &sources->now;
        int r;

        delta->root_fd = openat(now->top.dir_fd, now->top.paths[0], O_PATH | O_DIRECTORY | O_CLOEXEC);
        if (delta->root_fd < 0)
                return error_errno(-errno, "cannot open its files");
        delta->doubts_contents = !mappings_leave_times(delta->root_fd);

        r = lowers_new(&now->top, now->user_xattr, &delta->top);
        r = r ?: lowers_new(&now->base, now->user_xattr, &delta->base);
        r = r ?: lowers_new(&sources->before, now->user_xattr, &delta->before);
        r = r ?: lowers_new(&sources->own, now->user_xattr, &delta->own);
        if (r >= 0 && now->init)
                r = init_files_new(now->top.dir_fd, now->init, now->user_xattr, &delta->init);
        return r;
}

int delta_find(const struct delta_sources *sources, struct sink *pulse, struct delta **ret)
{
        _cleanup_(delta_freep) struct delta *delta = calloc(1, sizeof(*delta));
        int r;

        if (!delta)
                return error_oom();

        delta->sources = sources;
        delta->pulse = pulse;
        r = open_trees(delta) ?: scan_run(&delta->scan, delta->root_fd, pulse);

        for (size_t i = 0; r >= 0 && i < delta->scan.n; i++) {
                const struct scanned *file = &delta->scan.files[i];
                const enum stamp_state state =
                        file->whiteout ? STAMP_TRUSTED : stamps_find(sources->known, file->stamp);

                if (state != STAMP_TRUSTED || file->gone)
                        r = examine_at(delta, i, state);
        }
        if (r >= 0)
                r = complete_links(delta);
        if (r < 0)
                return r;

        *ret = TAKE_PTR(delta);
        return 0;
}

bool delta_is_empty(const struct delta *delta)
{
        return !delta->scan.files[0].wanted;
}

uint64_t delta_size(const struct delta *delta)
{
        return tree_disk_bytes(&delta->usage);
}

int delta_add_deletion(struct delta *delta, const char *name)
{
        struct scanned *file;
        int r = scan_add(&delta->scan, 0, name, &file);

        if (r >= 0) {
                file->whiteout = true;
                want(delta, delta->scan.n - 1);
        }
        return r;
}

static int visit_file(struct delta *delta, change_visitor visit, void *userdata)
{
        const struct change deletion = { .kind = LAMINA_CHANGE_DELETED, .path = delta->path, .fd = -EBADF };
        const struct scanned *file = at_hand(delta);
        _cleanup_close_ int fd = -EBADF;
        int r;

        if (file->whiteout || file->excluded)
                return visit(userdata, &deletion);

        r = open_file(delta, &fd);
        if (r == 0) {
                omissions_add(&delta->report->changed, "\"/%s\"", delta->path);
                return visit(userdata, &deletion);
        }

        r = r < 0 ? r : match_init(delta, fd);
        if (r < 0)
                return error_prefix(r, "file \"/%s\"", delta->path);

        /* It has become so since it was examined, which has also made its stamp stale. */
        if (r == INIT_UNCHANGED)
                return visit(userdata, &deletion);

        /* The tar leaves it out, and an earlier file of that name must not show in its place. */
        if (r == INIT_MOVED) {
                const int deleted = visit(userdata, &deletion);

                if (deleted < 0)
                        return deleted;
        }
        return visit(userdata, &(struct change){ .kind = LAMINA_CHANGE_CHANGED,
                                                 .path = delta->path,
                                                 .mode = delta->inode.st.st_mode,
                                                 .fd = fd,
                                                 .inode = &delta->inode,
                                                 .init = r });
}

static int visit_all(void *context, change_visitor visit, void *userdata)
{
        struct delta *delta = context;
        int r = 0;

        for (size_t i = 0; r >= 0 && i < delta->scan.n; i++) {
                struct scanned *file = &delta->scan.files[i];

                if (i != 0 && delta->scan.files[file->parent].gone)
                        file->gone = true;
                else if (file->wanted) {
                        turn_to(delta, i);
                        r = visit_file(delta, visit, userdata);
                }
        }
        return r;
}

int delta_pack(struct delta *delta, struct sink *sink, struct pack_report *report)
{
        delta->report = report;
        return changes_pack_from(visit_all, delta, EPOCH_NONE, sink, report);
}

int delta_stamps(const struct delta *delta, struct stamp **ret, size_t *ret_n)
{
        struct stamp *list = calloc(delta->scan.n, sizeof(*list));
        size_t n = 0;

        if (!list)
                return error_oom();

        /* One that was trusted stays so: it was neither recent nor open for writing when it was read. */
        for (const struct scanned *file = delta->scan.files; file < delta->scan.files + delta->scan.n; file++)
                if (!file->whiteout && !file->gone && !file->stale)
                        list[n++] =
                                file->examined && file->doubted ? stamp_doubted(file->stamp) : file->stamp;

        *ret = list;
        *ret_n = n;
        return 0;
}
