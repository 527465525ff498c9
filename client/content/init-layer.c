/* SPDX-License-Identifier: Apache-2.0 */
#include "content/init-layer.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <string.h>
#include <sys/stat.h>

#include "base/io.h"
#include "base/tree.h"
#include "content/stack.h"
#include "core/directory.h"

/* A directory of the init layer covers the image's, so it must have the same mode and owner. */
static int find_below(const lamina_store *store, const struct stack *lowers, const char *path,
                      struct stat *ret)
{
        for (size_t i = 0; i < lowers->n; i++) {
                _cleanup_close_ int tree_fd = directory_open(store->layers_fd, lowers->paths[i]);
                _cleanup_close_ int fd = -EBADF;

                if (tree_fd < 0)
                        return tree_fd;

                fd = open_resolved(tree_fd, path, O_PATH | O_NOFOLLOW, 0,
                                   RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS);
                if (fd == -ENOENT)
                        continue;
                if (fd < 0 || fstat(fd, ret) < 0 || S_ISCHR(ret->st_mode))
                        break;
                return S_ISDIR(ret->st_mode) ? 0 : -ENOTDIR;
        }

        *ret = (struct stat){ .st_mode = 0755, .st_uid = geteuid(), .st_gid = getegid() };
        return 0;
}

/* Returns a descriptor of `name` in `dir_fd`, which is `path` in the tree. */
static int make_directory(const lamina_store *store, const struct stack *lowers, int dir_fd, const char *name,
                          const char *path)
{
        _cleanup_close_ int fd = -EBADF;
        struct stat st;
        int r;

        if (mkdirat(dir_fd, name, 0700) < 0)
                return errno == EEXIST ? directory_open(dir_fd, name) : -errno;

        r = find_below(store, lowers, path, &st);
        if (r < 0)
                return r;

        fd = directory_open(dir_fd, name);
        if (fd >= 0 && (fchown(fd, st.st_uid, st.st_gid) < 0 || fchmod(fd, st.st_mode & 07777) < 0))
                return -errno;
        return TAKE_FD(fd);
}

static int make_leaf(int dir_fd, const char *name, const struct lamina_init_file *file)
{
        _cleanup_free_ char *target = NULL;
        _cleanup_close_ int fd = -EBADF;
        int r;

        if (unlinkat(dir_fd, name, 0) < 0 && errno != ENOENT)
                return -errno;

        if (S_ISLNK(file->mode)) {
                target = strndup(file->data ?: "", file->size);
                return !target ? -ENOMEM : symlinkat(target, dir_fd, name) < 0 ? -errno : 0;
        }

        fd = openat(dir_fd, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
        r = fd < 0 ? -errno : write_all(fd, file->data, file->size);
        return r >= 0 && fchmod(fd, file->mode & 07777) < 0 ? -errno : r;
}

static int add_file(const lamina_store *store, const struct stack *lowers, int root_fd,
                    const struct lamina_init_file *file)
{
        _cleanup_free_ char *path = strdup(file->path + strspn(file->path, "/"));
        _cleanup_close_ int dir_fd = directory_open(root_fd, ".");

        if (!path)
                return -ENOMEM;

        for (char *name = path; dir_fd >= 0;) {
                char *end = name + strcspn(name, "/"), *next = end + strspn(end, "/"), separator = *end;
                bool is_last = *next == '\0';
                int fd;

                *end = '\0';
                if (!*name || strcmp(name, "..") == 0)
                        return -EINVAL;
                if (is_last && !S_ISDIR(file->mode))
                        return make_leaf(dir_fd, name, file);

                fd = make_directory(store, lowers, dir_fd, name, path);
                close(dir_fd);
                dir_fd = fd;
                if (is_last && fd >= 0)
                        return fchmod(fd, file->mode & 07777) < 0 ? -errno : 0;

                *end = separator;
                name = next;
        }
        return dir_fd;
}

static int check_file(const struct lamina_init_file *file)
{
        if (!file->path || (!file->data && file->size > 0))
                return error_set(-EINVAL, "an init file's path or content is NULL");
        if (!S_ISREG(file->mode) && !S_ISDIR(file->mode) && !S_ISLNK(file->mode))
                return error_set(-EINVAL, "the init file \"%s\" is not a file, a directory or a symlink",
                                 file->path);
        return 0;
}

int init_layer_write(lamina_store *store, slot_id id, const struct record *record,
                     const struct lamina_init_file *files, size_t n_files)
{
        _cleanup_(stack_done) struct stack lowers = { 0 };
        _cleanup_close_ int dir_fd = -EBADF, root_fd = -EBADF;
        int r;

        r = files ? stack_of_committed(store, record->parent, &lowers)
                  : error_set(-EINVAL, "the init files are NULL");
        if (r >= 0)
                r = directory_make(store, id);
        if (r >= 0)
                r = dir_fd = directory_open_member(store, id, NULL);
        if (r < 0)
                return r;

        root_fd = make_directory(store, &lowers, dir_fd, LAYER_INIT, ".");
        if (root_fd < 0)
                return error_errno(root_fd, "cannot make its init layer");

        for (size_t i = 0; i < n_files; i++) {
                r = check_file(&files[i]);
                if (r < 0)
                        return r;

                r = add_file(store, &lowers, root_fd, &files[i]);
                if (r == -EINVAL)
                        return error_set(r, "the init file \"%s\" does not name a place inside the tree",
                                         files[i].path);
                if (r < 0)
                        return error_errno(r, "cannot make the init file \"%s\"", files[i].path);
        }

        r = record->flags & RECORD_VOLATILE ? 0 : tree_flush(dir_fd, &(struct tree_usage){ 0 });
        return r < 0 ? error_errno(r, "cannot flush its init layer") : 0;
}
