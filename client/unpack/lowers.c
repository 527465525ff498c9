/* SPDX-License-Identifier: Apache-2.0 */
#include "unpack/lowers.h"

#include <fcntl.h>
#include <string.h>
#include <sys/param.h>

#include "base/error.h"
#include "tar/path.h"
#include "unpack/inode.h"

/* Deeper trees are opened for each use, so that a tall stack cannot use up the descriptors. */
#define ROOTS_KEPT 32

struct lowers {
        const struct lower_trees *trees;
        bool user_xattr;
        int roots[ROOTS_KEPT];

        /* Tree N has a part in the directory made of the first reach[N] bytes of `directory`, and those
         * above. */
        char directory[PATH_MAX];
        size_t length;
        size_t open_reach; /* the same for one more tree under these, if it had every directory */
        size_t reach[];
};

/* Returns 1 with a descriptor, or 0 if this one tree has no such path. */
static int open_in_tree(struct lowers *lowers, size_t index, const char *path, struct stat *st, int *ret)
{
        _cleanup_close_ int opened = -EBADF, fd = -EBADF;
        int *root = index < ROOTS_KEPT ? &lowers->roots[index] : &opened;

        if (*root < 0)
                *root = openat(lowers->trees->dir_fd, lowers->trees->paths[index],
                               O_PATH | O_DIRECTORY | O_CLOEXEC);
        if (*root < 0)
                return error_errno(-errno, "cannot open the layer directory %s", lowers->trees->paths[index]);

        fd = inode_open(*root, path);
        if (fd == -ENOENT || fd == -ENOTDIR || fd == -ELOOP)
                return 0;
        if (fd < 0 || fstat(fd, st) < 0)
                return error_errno(fd < 0 ? fd : -errno, "cannot look up \"%s\" in another layer", path);

        *ret = TAKE_FD(fd);
        return 1;
}

/* Finds the trees that merge in `directory`, whose parent is its first `parent_length` bytes. */
static int merge_level(struct lowers *lowers, size_t parent_length)
{
        for (size_t i = 0; i < lowers->trees->n_paths; i++) {
                _cleanup_close_ int fd = -EBADF;
                struct stat st;
                int r;

                if (lowers->reach[i] != parent_length)
                        continue;

                r = open_in_tree(lowers, i, lowers->directory, &st, &fd);
                if (r < 0)
                        return r;
                if (r == 0)
                        continue;
                if (!S_ISDIR(st.st_mode))
                        return 0;

                lowers->reach[i] = lowers->length;
                r = inode_is_opaque(fd, lowers->user_xattr);
                if (r != 0)
                        return MIN(r, 0);
        }

        if (lowers->open_reach == parent_length)
                lowers->open_reach = lowers->length;
        return 0;
}

/* Moves to the directory that is the first `length` bytes of `path`, by way of the nearest common one. */
static int enter(struct lowers *lowers, const char *path, size_t length)
{
        while (lowers->length > length || memcmp(lowers->directory, path, lowers->length) != 0 ||
               (lowers->length > 0 && lowers->length < length && path[lowers->length] != '/')) {
                const char *slash = memrchr(lowers->directory, '/', lowers->length);

                lowers->length = slash ? slash - lowers->directory : 0;
        }
        for (size_t i = 0; i < lowers->trees->n_paths; i++)
                lowers->reach[i] = MIN(lowers->reach[i], lowers->length);
        lowers->open_reach = MIN(lowers->open_reach, lowers->length);

        while (lowers->length < length) {
                const size_t parent_length = lowers->length;
                int r;

                lowers->length = strchrnul(path + parent_length + 1, '/') - path;
                *(char *) mempcpy(lowers->directory, path, lowers->length) = '\0';
                r = merge_level(lowers, parent_length);
                if (r < 0)
                        return r;
        }
        return 0;
}

int lowers_find_from(struct lowers *lowers, size_t *index, const char *path, struct stat *ret_st, int *ret_fd)
{
        const char *slash = strrchr(path, '/');
        int r;

        r = enter(lowers, path, slash ? slash - path : 0);
        for (; r == 0 && *index < lowers->trees->n_paths; ++*index) {
                _cleanup_close_ int fd = -EBADF;

                if (lowers->reach[*index] != lowers->length)
                        continue;

                r = open_in_tree(lowers, *index, path, ret_st, &fd);
                if (r <= 0)
                        continue;
                if (is_whiteout(ret_st))
                        return 0;
                if (ret_fd)
                        *ret_fd = TAKE_FD(fd);
                return 1;
        }
        return r;
}

int lowers_find(struct lowers *lowers, const char *path, struct stat *ret_st, int *ret_fd)
{
        return lowers_find_from(lowers, &(size_t){ 0 }, path, ret_st, ret_fd);
}

int lowers_resolve(struct lowers *lowers, char path[static PATH_MAX], bool follow_last)
{
        unsigned n_followed = 0;
        char done[PATH_MAX];
        size_t length = 0;

        for (const char *name = path; *name;) {
                const char *end = strchrnul(name, '/'), *start = name, *slash = memrchr(done, '/', length);
                const size_t size = end - name, parent_length = length;
                _cleanup_close_ int fd = -EBADF;
                struct stat st;
                int r;

                name = *end ? end + 1 : end;
                if (path_dots(start, size) == 2)
                        length = slash ? slash - done : 0;
                if (path_dots(start, size) >= 0)
                        continue;
                if (length + 1 + size >= PATH_MAX)
                        return error_set(-ENAMETOOLONG, "its path is longer than %d bytes", PATH_MAX - 1);

                if (length > 0)
                        done[length++] = '/';
                *(char *) mempcpy(done + length, start, size) = '\0';
                length += size;

                r = *end || follow_last ? lowers_find(lowers, done, &st, &fd) : 0;
                if (r > 0 && S_ISLNK(st.st_mode)) {
                        r = path_follow(path, end, fd, "", &n_followed);
                        length = path[0] == '/' ? 0 : parent_length;
                        name = path;
                }
                if (r < 0)
                        return r;
        }

        *(char *) mempcpy(path, done, length) = '\0';
        return 0;
}

static int enter_directory(struct lowers *lowers, const char *path)
{
        return enter(lowers, path, strcmp(path, ".") == 0 ? 0 : strlen(path));
}

int lowers_list(struct lowers *lowers, const char *path, int (*visit)(void *userdata, const char *name),
                void *userdata)
{
        int r = enter_directory(lowers, path);

        for (size_t i = 0; r >= 0 && i < lowers->trees->n_paths; i++) {
                _cleanup_close_ int fd = -EBADF;
                struct stat st;

                r = lowers->reach[i] == lowers->length ? open_in_tree(lowers, i, path, &st, &fd) : 0;
                if (r > 0 && S_ISDIR(st.st_mode))
                        r = inode_list(fd, visit, userdata);
        }
        return MIN(r, 0);
}

int lowers_hide_below(struct lowers *lowers, const char *path)
{
        int r = enter_directory(lowers, path);

        return r < 0 ? r : lowers->open_reach < lowers->length;
}

int lowers_new(const struct lower_trees *trees, bool user_xattr, struct lowers **ret)
{
        struct lowers *lowers = calloc(1, sizeof(*lowers) + trees->n_paths * sizeof(lowers->reach[0]));

        if (!lowers)
                return error_oom();

        lowers->trees = trees;
        lowers->user_xattr = user_xattr;
        for (size_t i = 0; i < ROOTS_KEPT; i++)
                lowers->roots[i] = -EBADF;

        *ret = lowers;
        return 0;
}

void lowers_freep(struct lowers **lowers)
{
        for (size_t i = 0; *lowers && i < ROOTS_KEPT; i++)
                closep(&(*lowers)->roots[i]);
        free(TAKE_PTR(*lowers));
}
