/* SPDX-License-Identifier: Apache-2.0 */
#include "unpack/lowers.h"

#include <fcntl.h>
#include <string.h>
#include <sys/param.h>
#include <sys/resource.h>

#include "base/error.h"
#include "tar/path.h"
#include "unpack/image-inode.h"

/* Deeper trees take turns in one more place, so that a tall stack cannot use up the descriptors. */
#define ROOTS_KEPT 32

/* Under a low limit fewer are kept, since one commit looks into several stacks at once. */
#define DESCRIPTORS_PER_ROOT 16

/* An open tree: a directory, or else a metadata image. */
struct root {
        size_t tree; /* SIZE_MAX for none */
        int fd;
        struct erofs_reader *image;
};

struct lowers {
        const struct lower_trees *trees;
        bool user_xattr;
        size_t n_kept;
        struct root roots[ROOTS_KEPT + 1];

        /* Tree N has a part in the directory made of the first reach[N] bytes of `directory`, and those
         * above. */
        char directory[PATH_MAX];
        size_t length;
        size_t open_reach; /* the same for one more tree under these, if it had every directory */
        size_t reach[];
};

static void root_close(struct root *root)
{
        closep(&root->fd);
        erofs_reader_freep(&root->image);
        root->tree = SIZE_MAX;
}

static bool is_image(const struct lowers *lowers, size_t index)
{
        return strcmp(strrchr(lowers->trees->paths[index], '/') ?: "", "/" SHARED_METADATA) == 0;
}

/* It stays open until another tree is. */
static int root_open(struct lowers *lowers, size_t index, struct root **ret)
{
        struct root *root = *ret = &lowers->roots[MIN(index, lowers->n_kept)];
        const char *path = lowers->trees->paths[index];
        int r;

        if (root->tree == index)
                return 0;

        root_close(root);
        if (is_image(lowers, index)) {
                r = erofs_reader_new(lowers->trees->dir_fd, path, &root->image);
                if (r < 0)
                        return error_prefix(r, "cannot open the layer %s", path);
        } else {
                root->fd = openat(lowers->trees->dir_fd, path, O_PATH | O_DIRECTORY | O_CLOEXEC);
                if (root->fd < 0)
                        return error_errno(-errno, "cannot open the layer directory %s", path);
        }

        root->tree = index;
        return 0;
}

/* Returns 1, or 0 if this one tree has no such path. */
static int open_in_tree(struct lowers *lowers, size_t index, const char *path, struct stat *st,
                        struct lower_file *file)
{
        struct root *root;
        int r;

        r = root_open(lowers, index, &root);
        if (r < 0)
                return r;

        file->tree = index;
        if (root->image) {
                r = erofs_find(root->image, path, &file->in_image);

                /* A device that no filesystem has, so that it and the nid tell the inode from all others. */
                file->in_image.st.st_dev = ~(dev_t) index;
                if (r > 0)
                        *st = file->in_image.st;
                return r;
        }

        r = inode_open(root->fd, path);
        if (r == -ENOENT || r == -ENOTDIR || r == -ELOOP)
                return 0;

        file->fd = r;
        if (r < 0 || fstat(file->fd, st) < 0)
                return error_errno(r < 0 ? r : -errno, "cannot look up \"%s\" in another layer", path);
        return 1;
}

/* The image of the file that has just been found, or NULL. */
static struct erofs_reader *image_of(const struct lowers *lowers, const struct lower_file *file)
{
        return lowers->roots[MIN(file->tree, lowers->n_kept)].image;
}

/* Finds the trees that merge in `directory`, whose parent is its first `parent_length` bytes. */
static int merge_level(struct lowers *lowers, size_t parent_length)
{
        for (size_t i = 0; i < lowers->trees->n_paths; i++) {
                LOWER_FILE(file);
                struct stat st;
                int r;

                if (lowers->reach[i] != parent_length)
                        continue;

                r = open_in_tree(lowers, i, lowers->directory, &st, &file);
                if (r < 0)
                        return r;
                if (r == 0)
                        continue;
                if (!S_ISDIR(st.st_mode))
                        return 0;

                lowers->reach[i] = lowers->length;
                r = image_of(lowers, &file) ? image_inode_is_opaque(image_of(lowers, &file), &file.in_image)
                                            : inode_is_opaque(file.fd, lowers->user_xattr);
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

int lowers_find_from(struct lowers *lowers, size_t *index, const char *path, struct stat *ret_st,
                     struct lower_file *ret_file)
{
        const char *slash = strrchr(path, '/');
        int r;

        r = enter(lowers, path, slash ? slash - path : 0);
        for (; r == 0 && *index < lowers->trees->n_paths; ++*index) {
                LOWER_FILE(file);

                if (lowers->reach[*index] != lowers->length)
                        continue;

                r = open_in_tree(lowers, *index, path, ret_st, &file);
                if (r <= 0)
                        continue;
                if (is_whiteout(ret_st))
                        return 0;
                if (ret_file)
                        *ret_file = (struct lower_file){ TAKE_FD(file.fd), file.tree, file.in_image };
                return 1;
        }
        return r;
}

int lowers_find(struct lowers *lowers, const char *path, struct stat *ret_st, struct lower_file *ret_file)
{
        return lowers_find_from(lowers, &(size_t){ 0 }, path, ret_st, ret_file);
}

static int read_file(struct lowers *lowers, const struct lower_file *file, struct inode *inode)
{
        struct root *root;

        if (!is_image(lowers, file->tree))
                return inode_read(file->fd, lowers->user_xattr, inode);
        return root_open(lowers, file->tree, &root) ?: image_inode_read(root->image, &file->in_image, inode);
}

int lowers_read(struct lowers *lowers, struct lower_file *file, struct inode *inode)
{
        _cleanup_close_ int data_fd = -EBADF;
        struct stat st;
        int r;

        r = read_file(lowers, file, inode);
        if (r < 0 || !inode->redirect[0] || file->fd >= 0)
                return r;

        data_fd = openat(lowers->trees->dir_fd, DATA_TREE_PATH, O_PATH | O_DIRECTORY | O_CLOEXEC);
        r = file->fd = data_fd < 0 ? -errno : inode_open(data_fd, inode->redirect + 1);
        if (r >= 0)
                r = fstat(file->fd, &st) < 0 ? -errno : 0;
        if (r == -ENOENT || (r >= 0 && (!S_ISREG(st.st_mode) || st.st_size != inode->st.st_size)))
                return error_set(-EBADMSG, "its content is missing or damaged (run laminactl check --deep)");
        return r < 0 ? error_errno(r, "cannot open its content") : 0;
}

int lowers_describe(struct lowers *lowers, const char *path, struct inode *inode)
{
        LOWER_FILE(file);
        struct stat st;
        const int r = lowers_find(lowers, path, &st, &file);

        return r <= 0 ? r : read_file(lowers, &file, inode) ?: 1;
}

static int follow(const struct lowers *lowers, const struct lower_file *link, char path[static PATH_MAX],
                  const char *rest, unsigned *n_followed)
{
        char target[PATH_MAX];
        const int r = image_of(lowers, link)
                              ? erofs_read_link(image_of(lowers, link), &link->in_image, target)
                              : inode_read_link(link->fd, "", target);

        return r < 0 ? r : path_follow(path, rest, target, n_followed);
}

int lowers_resolve(struct lowers *lowers, char path[static PATH_MAX], bool follow_last)
{
        unsigned n_followed = 0;
        char done[PATH_MAX];
        size_t length = 0;

        for (const char *name = path; *name;) {
                const char *end = strchrnul(name, '/'), *start = name, *slash = memrchr(done, '/', length);
                const size_t size = end - name, parent_length = length;
                LOWER_FILE(file);
                struct stat st = { 0 };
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

                r = *end || follow_last ? lowers_find(lowers, done, &st, &file) : 0;
                if (r > 0 && S_ISLNK(st.st_mode)) {
                        r = follow(lowers, &file, path, end, &n_followed);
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
                LOWER_FILE(file);
                struct stat st;

                r = lowers->reach[i] == lowers->length ? open_in_tree(lowers, i, path, &st, &file) : 0;
                if (r > 0 && S_ISDIR(st.st_mode))
                        r = image_of(lowers, &file)
                                    ? erofs_list(image_of(lowers, &file), &file.in_image, visit, userdata)
                                    : inode_list(file.fd, visit, userdata);
        }
        return MIN(r, 0);
}

int lowers_hide_below(struct lowers *lowers, const char *path)
{
        int r = enter_directory(lowers, path);

        return r < 0 ? r : lowers->open_reach < lowers->length;
}

static size_t roots_to_keep(void)
{
        struct rlimit files;

        return getrlimit(RLIMIT_NOFILE, &files) < 0 ? ROOTS_KEPT
                                                    : MIN(files.rlim_cur / DESCRIPTORS_PER_ROOT, ROOTS_KEPT);
}

int lowers_new(const struct lower_trees *trees, bool user_xattr, struct lowers **ret)
{
        struct lowers *lowers = calloc(1, sizeof(*lowers) + trees->n_paths * sizeof(lowers->reach[0]));

        if (!lowers)
                return error_oom();

        lowers->trees = trees;
        lowers->user_xattr = user_xattr;
        lowers->n_kept = roots_to_keep();
        for (size_t i = 0; i < ELEMENTSOF(lowers->roots); i++)
                lowers->roots[i] = (struct root){ SIZE_MAX, -EBADF, NULL };

        *ret = lowers;
        return 0;
}

void lowers_freep(struct lowers **lowers)
{
        for (size_t i = 0; *lowers && i < ELEMENTSOF((*lowers)->roots); i++)
                root_close(&(*lowers)->roots[i]);
        free(TAKE_PTR(*lowers));
}
