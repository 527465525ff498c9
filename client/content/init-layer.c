/* SPDX-License-Identifier: Apache-2.0 */
#include "content/init-layer.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "base/io.h"
#include "base/tree.h"
#include "common/closed-stdio.h"
#include "content/cover.h"
#include "content/stack.h"
#include "core/directory.h"
#include "tar/path.h"
#include "unpack/lowers.h"

/* A directory gets its attributes last: its children would change its time, and inherit from it. */
struct made_directory {
        struct made_directory *next;
        uint64_t mode; /* the permission bits that the caller gave, or 0 */
        char path[];
};

struct init_layer {
        const lamina_store *store;
        struct stack stack; /* this layer, then the image's */
        struct lower_trees all, image;
        struct lowers *below; /* of `image` */
        int root_fd;
        struct made_directory *directories;
};

static void init_layer_done(struct init_layer *init)
{
        while (init->directories) {
                struct made_directory *first = init->directories;

                init->directories = first->next;
                free(first);
        }
        closep(&init->root_fd);
        lowers_freep(&init->below);
        stack_done(&init->stack);
}

/* Returns a descriptor of `name` in `dir_fd`, which is `path` in the tree. */
static int make_directory(struct init_layer *init, int dir_fd, const char *name, const char *path)
{
        struct made_directory *made;
        struct stat st;
        int r;

        if (mkdirat(dir_fd, name, 0700) < 0)
                return errno == EEXIST ? directory_open(dir_fd, name) : -errno;

        r = lowers_find(init->below, path, &st, NULL);
        if (r < 0 || (r > 0 && !S_ISDIR(st.st_mode)))
                return r < 0 ? r : -ENOTDIR;

        made = calloc(1, sizeof(*made) + strlen(path) + 1);
        if (!made)
                return -ENOMEM;
        (void) stpcpy(made->path, path);
        made->next = init->directories;
        init->directories = made;
        return directory_open(dir_fd, name);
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

/* `path` is clean, and goes through no symlink. Sets no message. */
static int make_path(struct init_layer *init, char *path, const struct lamina_init_file *file)
{
        _cleanup_close_ int dir_fd = directory_open(init->root_fd, ".");

        for (char *name = path; dir_fd >= 0 && *name;) {
                char *end = strchrnul(name, '/'), separator = *end;
                int fd;

                if (!separator && !S_ISDIR(file->mode))
                        return make_leaf(dir_fd, name, file);

                *end = '\0';
                fd = make_directory(init, dir_fd, name, path);
                close(dir_fd);
                dir_fd = fd;
                *end = separator;
                name = separator ? end + 1 : end;
        }

        for (struct made_directory *made = init->directories; made; made = made->next)
                if (strcmp(made->path, path) == 0)
                        made->mode = file->mode & 07777;
        return dir_fd < 0 ? dir_fd : 0;
}

static bool names_place_inside(const char *path)
{
        bool has_name = false;

        for (size_t length; *path; path += length + (path[length] == '/')) {
                length = strcspn(path, "/");
                if (path_dots(path, length) == 2)
                        return false;
                has_name = has_name || path_dots(path, length) < 0;
        }
        return has_name;
}

static int check_file(const struct lamina_init_file *file)
{
        if (!file->path || (!file->data && file->size > 0))
                return error_set(-EINVAL, "an init file's path or content is NULL");
        if (!S_ISREG(file->mode) && !S_ISDIR(file->mode) && !S_ISLNK(file->mode))
                return error_set(-EINVAL, "the init file \"%s\" is not a file, a directory or a symlink",
                                 file->path);
        if (!names_place_inside(file->path) || strlen(file->path) >= PATH_MAX)
                return error_set(-EINVAL, "the init file \"%s\" does not name a place inside the tree",
                                 file->path);
        return 0;
}

/* The path leads where it would in a mount: through the image's symlinks, and those of earlier init files. */
static int add_file(struct init_layer *init, const struct lamina_init_file *file)
{
        _cleanup_(lowers_freep) struct lowers *all = NULL;
        char path[PATH_MAX];
        int r;

        r = check_file(file);
        if (r < 0)
                return r;

        (void) path_clean(file->path, path);
        r = lowers_new(&init->all, init->store->rootless, &all)
                    ?: lowers_resolve(all, path, S_ISDIR(file->mode));
        if (r < 0)
                return error_prefix(r, "cannot make the init file \"%s\"", file->path);

        r = make_path(init, path, file);
        return r < 0 ? error_errno(r, "cannot make the init file \"%s\"", file->path) : 0;
}

static int finish_directory(struct init_layer *init, const struct made_directory *made)
{
        _cleanup_close_ int fd = directory_open(init->root_fd, made->path);
        _cleanup_(inode_free) struct inode below = { 0 };
        int r;

        r = fd < 0 ? error_errno(fd, "cannot open it") : lowers_describe(init->below, made->path, &below);
        if (r >= 0)
                r = cover_apply(&below, fd);
        if (r >= 0 && made->mode != 0 && fchmod(fd, made->mode) < 0)
                r = error_errno(-errno, "cannot set its mode");
        return r < 0 ? error_prefix(r, "the directory \"%s\" of its init layer", made->path) : 0;
}

static int open_trees(struct init_layer *init, slot_id id, slot_id parent)
{
        const lamina_store *store = init->store;
        int r;

        r = stack_add(&init->stack, DIRECTORY_PATH(store, id, LAYER_INIT))
                    ?: stack_of_committed(store, parent, &init->stack);
        if (r < 0)
                return r;

        init->all = (struct lower_trees){ store->layers_fd, init->stack.paths, init->stack.n };
        init->image = (struct lower_trees){ store->layers_fd, init->stack.paths + 1, init->stack.n - 1 };
        return lowers_new(&init->image, store->rootless, &init->below);
}

int init_layer_write(lamina_store *store, slot_id id, const struct record *record,
                     const struct lamina_init_file *files, size_t n_files)
{
        GUARD_STDIO();
        _cleanup_(init_layer_done) struct init_layer init = { .store = store, .root_fd = -EBADF };
        _cleanup_close_ int dir_fd = -EBADF;
        int r;

        r = files ? open_trees(&init, id, record->parent) : error_set(-EINVAL, "the init files are NULL");
        if (r >= 0)
                r = directory_make(store, id);
        if (r >= 0)
                r = dir_fd = directory_open_member(store, id, NULL);
        if (r < 0)
                return r;

        init.root_fd = make_directory(&init, dir_fd, LAYER_INIT, ".");
        if (init.root_fd < 0)
                return error_errno(init.root_fd, "cannot make its init layer");

        for (size_t i = 0; r >= 0 && i < n_files; i++)
                r = add_file(&init, &files[i]);
        for (const struct made_directory *made = init.directories; r >= 0 && made; made = made->next)
                r = finish_directory(&init, made);
        if (r < 0)
                return r;

        r = record->flags & RECORD_VOLATILE ? 0 : tree_flush(dir_fd, &(struct tree_usage){ 0 });
        return r < 0 ? error_errno(r, "cannot flush its init layer") : 0;
}
