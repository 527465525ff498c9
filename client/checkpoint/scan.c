/* SPDX-License-Identifier: Apache-2.0 */
#include "checkpoint/scan.h"

#include <fcntl.h>
#include <string.h>
#include <time.h>

#include "unpack/inode.h"
#include "unpack/nodes.h"

#define FILES_PER_PULSE 1024

struct lister {
        struct scan *scan;
        struct sink *pulse;
        struct timespec start; /* by the clock that files get their times from */
        size_t directory;
        int fd;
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

int scan_add(struct scan *scan, size_t parent, const char *name, struct scanned **ret)
{
        const struct scanned above = scan->files[parent];
        const size_t length = above.path_length + (parent != 0) + strlen(name);
        char path[PATH_MAX];

        if (length >= PATH_MAX || above.depth == NODES_DEPTH_MAX)
                return error_set(
                        -ENAMETOOLONG,
                        "a path is longer than %d bytes, or more than %d levels deep: \"/%.200s...\"",
                        PATH_MAX - 1, NODES_DEPTH_MAX, scan_path(scan, parent, path));

        *ret = append(scan, name);
        if (!*ret)
                return error_oom();

        (*ret)->path = stamp_path(above.path, name);
        (*ret)->parent = parent;
        (*ret)->path_length = length;
        (*ret)->depth = above.depth + 1;
        return 0;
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

        r = scan_add(lister->scan, lister->directory, name, &file);
        if (r < 0)
                return r;

        describe(lister, file, &st);
        return lister->scan->n % FILES_PER_PULSE == 0 ? lister->pulse->write(lister->pulse, "", 0) : 0;
}

static int compare_names(const void *a, const void *b, void *scan)
{
        return strcmp(scan_name(scan, a), scan_name(scan, b));
}

static int list_directory(struct lister *lister, int root_fd, size_t index)
{
        struct scan *scan = lister->scan;
        const size_t first = scan->n;
        char path[PATH_MAX];
        _cleanup_close_ int fd = inode_open(root_fd, scan_path(scan, index, path));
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

        qsort_r(scan->files + first, scan->n - first, sizeof(*scan->files), compare_names, scan);
        scan->files[index].first_child = first;
        scan->files[index].n_children = scan->n - first;
        return 0;
}

int scan_run(struct scan *scan, int root_fd, struct sink *pulse)
{
        struct lister lister = { .scan = scan, .pulse = pulse };
        struct scanned *root = append(scan, "");
        int r = 0;

        if (!root)
                return error_oom();

        root->mode = S_IFDIR;
        clock_gettime(CLOCK_REALTIME_COARSE, &lister.start);
        for (size_t i = 0; r >= 0 && i < scan->n; i++)
                if (S_ISDIR(scan->files[i].mode))
                        r = list_directory(&lister, root_fd, i);
        return r;
}
