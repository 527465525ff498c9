/* SPDX-License-Identifier: Apache-2.0 */
#include "checkpoint/scan.h"

#include <fcntl.h>
#include <string.h>
#include <sys/param.h>
#include <time.h>

#include "unpack/inode.h"
#include "unpack/nodes.h"

#define FILES_PER_PULSE 1024
#define LISTERS_MAX 4
#define DIRECTORIES_PER_LISTER 16

/* Lists the directories among some files of one level, perhaps on a thread of its own. */
struct lister {
        struct scan *scan; /* does not grow meanwhile, and only those directories are written to */
        size_t first, end;
        struct scan found; /* their children, to be appended to it */
        int root_fd;
        struct sink *pulse;
        struct timespec start; /* by the clock that files get their times from */

        size_t directory;
        int fd;

        pthread_t thread;
        bool has_thread;
        int result;
        struct saved_error error;
};

void scan_done(struct scan *scan)
{
        free(scan->files);
        buffer_free(&scan->names);
        *scan = (struct scan){ 0 };
}

const char *scan_path(const struct scan *scan, size_t index, char buffer[static PATH_MAX])
{
        if (index == 0)
                return memcpy(buffer, ".", sizeof("."));

        buffer[scan->files[index].path_length] = '\0';
        for (; index != 0; index = scan->files[index].parent) {
                const struct scanned *file = &scan->files[index];
                size_t start = scan->files[file->parent].path_length;

                if (start > 0)
                        buffer[start++] = '/';
                memcpy(buffer + start, scan_name(scan, file), file->path_length - start);
        }
        return buffer;
}

static struct scanned *append(struct scan *scan, const char *name)
{
        const size_t offset = scan->names.size;

        if (scan->n == scan->capacity) {
                const size_t capacity = scan->capacity * 2 + 256;
                struct scanned *files = reallocarray(scan->files, capacity, sizeof(*files));

                if (!files)
                        return NULL;
                scan->files = files;
                scan->capacity = capacity;
        }
        if (offset > UINT32_MAX || !buffer_append(&scan->names, name, strlen(name) + 1))
                return NULL;

        scan->files[scan->n] = (struct scanned){ .name = offset };
        return &scan->files[scan->n++];
}

static int add_to(struct scan *list, const struct scan *scan, size_t parent, const char *name,
                  struct scanned **ret)
{
        const struct scanned above = scan->files[parent];
        const size_t length = above.path_length + (parent != 0) + strlen(name);
        char path[PATH_MAX];

        if (length >= PATH_MAX || above.depth == NODES_DEPTH_MAX)
                return error_set(
                        -ENAMETOOLONG,
                        "a path is longer than %d bytes, or more than %d levels deep: \"/%.200s...\"",
                        PATH_MAX - 1, NODES_DEPTH_MAX, scan_path(scan, parent, path));

        *ret = append(list, name);
        if (!*ret)
                return error_oom();

        (*ret)->path = stamp_path(above.path, name);
        (*ret)->parent = parent;
        (*ret)->path_length = length;
        (*ret)->depth = above.depth + 1;
        return 0;
}

int scan_add(struct scan *scan, size_t parent, const char *name, struct scanned **ret)
{
        return add_to(scan, scan, parent, name, ret);
}

const struct scanned *scan_find_child(const struct scan *scan, size_t parent, const char *name)
{
        size_t low = scan->files[parent].first_child, high = low + scan->files[parent].n_children;

        while (low < high) {
                const size_t middle = (low + high) / 2;
                const int order = strcmp(name, scan_name(scan, &scan->files[middle]));

                if (order == 0)
                        return &scan->files[middle];
                if (order > 0)
                        low = middle + 1;
                else
                        high = middle;
        }
        return NULL;
}

/*
 * Where times are coarse, a second change within one tick leaves the stamp as it is. A filesystem that keeps
 * whole seconds shows itself by a time without a fraction.
 */
static bool is_recent(const struct timespec *changed, const struct timespec *start)
{
        if (changed->tv_sec != start->tv_sec)
                return changed->tv_sec > start->tv_sec;
        return changed->tv_nsec == 0 || changed->tv_nsec >= start->tv_nsec;
}

static void describe(const struct lister *lister, struct scanned *file, const struct stat *st)
{
        file->stamp = stamp_file(file->path, st);
        file->inode = st->st_ino;
        file->mode = st->st_mode;
        file->whiteout = is_whiteout(st);
        file->linked = st->st_nlink > 1 && !S_ISDIR(st->st_mode) && !file->whiteout;
        file->empty = st->st_size == 0;
        file->doubted = is_recent(&st->st_ctim, &lister->start);
}

static int add_child(void *userdata, const char *name)
{
        struct lister *lister = userdata;
        struct scanned *file;
        struct stat st;
        int r;

        if (fstatat(lister->fd, name, &st, AT_SYMLINK_NOFOLLOW) < 0)
                return errno == ENOENT ? 0 : error_errno(-errno, "cannot examine \"%s\"", name);

        r = add_to(&lister->found, lister->scan, lister->directory, name, &file);
        if (r < 0)
                return r;

        describe(lister, file, &st);
        return lister->found.n % FILES_PER_PULSE == 0 ? lister->pulse->write(lister->pulse, "", 0) : 0;
}

static int compare_names(const void *a, const void *b, void *scan)
{
        return strcmp(scan_name(scan, a), scan_name(scan, b));
}

static int list_directory(struct lister *lister, size_t index)
{
        struct scan *scan = lister->scan, *found = &lister->found;
        const size_t first = found->n;
        char path[PATH_MAX];
        _cleanup_close_ int fd = inode_open(lister->root_fd, scan_path(scan, index, path));
        struct stat st;
        int r;

        r = fd < 0 ? fd : fstat(fd, &st) < 0 ? -errno : S_ISDIR(st.st_mode) ? 0 : -ENOTDIR;
        if (r == -ENOENT || r == -ENOTDIR || r == -ELOOP) {
                scan->files[index].gone = true;
                return 0;
        }
        if (r < 0)
                return error_errno(r, "cannot open the directory \"/%s\"", path);

        describe(lister, &scan->files[index], &st);
        lister->directory = index;
        lister->fd = fd;
        r = inode_list(fd, add_child, lister);
        if (r < 0)
                return error_prefix(r, "directory \"/%s\"", path);

        scan->files[index].n_children = found->n - first;
        if (found->n > first)
                qsort_r(found->files + first, found->n - first, sizeof(*found->files), compare_names, found);
        return 0;
}

static void *list_all(void *argument)
{
        struct lister *lister = argument;

        for (size_t i = lister->first; lister->result >= 0 && i < lister->end; i++)
                if (S_ISDIR(lister->scan->files[i].mode))
                        lister->result = list_directory(lister, i);
        if (lister->result < 0)
                error_save(&lister->error);
        return NULL;
}

static int take_found(struct scan *scan, const struct lister *lister)
{
        if (lister->result < 0) {
                error_restore(&lister->error);
                return lister->result;
        }

        for (size_t i = 0; i < lister->found.n; i++) {
                struct scanned file = lister->found.files[i];
                struct scanned *place = append(scan, scan_name(&lister->found, &file));

                if (!place)
                        return error_oom();

                file.name = place->name;
                *place = file;
                if (scan->files[file.parent].first_child == 0)
                        scan->files[file.parent].first_child = scan->n - 1;
        }
        return 0;
}

/* Appends the children of the files from `first` on. The time goes into stat(), which threads can share. */
static int list_level(const struct lister *model, size_t first)
{
        struct scan *scan = model->scan;
        struct lister listers[LISTERS_MAX];
        size_t n_directories = 0, n, next = first;
        int r = 0;

        for (size_t i = first; i < scan->n; i++)
                n_directories += S_ISDIR(scan->files[i].mode);
        n = MIN(n_directories / DIRECTORIES_PER_LISTER + 1, LISTERS_MAX);

        for (size_t i = 0; i < n; i++) {
                listers[i] = *model;
                listers[i].first = next;
                for (size_t share = n_directories / n + 1; share > 0 && next < scan->n; next++)
                        share -= S_ISDIR(scan->files[next].mode);
                listers[i].end = next;
        }

        for (size_t i = 1; i < n; i++)
                listers[i].has_thread = thread_start(&listers[i].thread, list_all, &listers[i]) >= 0;
        for (size_t i = 0; i < n; i++)
                if (listers[i].has_thread)
                        pthread_join(listers[i].thread, NULL);
                else
                        list_all(&listers[i]);

        for (size_t i = 0; i < n; i++) {
                r = r ?: take_found(scan, &listers[i]);
                scan_done(&listers[i].found);
        }
        return r;
}

int scan_run(struct scan *scan, int root_fd, struct sink *pulse)
{
        struct lister model = { .scan = scan, .root_fd = root_fd, .pulse = pulse };
        struct scanned *root = append(scan, "");
        int r = 0;

        if (!root)
                return error_oom();

        root->mode = S_IFDIR;
        clock_gettime(CLOCK_REALTIME_COARSE, &model.start);
        for (size_t first = 0, end; r >= 0 && first < scan->n; first = end) {
                end = scan->n;
                r = list_level(&model, first);
        }
        return r;
}
