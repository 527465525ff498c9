/* SPDX-License-Identifier: Apache-2.0 */
#include "content/init-copy.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "base/io.h"
#include "content/stack.h"
#include "core/directory.h"
#include "unpack/inode.h"
#include "unpack/lowers.h"

struct reader {
        struct lowers *init, *shown, *parent;
        struct init_copy *copy;
        const char *directory; /* that is being listed; "" for the root */
};

static void reader_done(struct reader *reader)
{
        lowers_freep(&reader->init);
        lowers_freep(&reader->shown);
        lowers_freep(&reader->parent);
}

static void file_done(struct lamina_init_file *file)
{
        free((void *) file->path);
        free((void *) file->data);
}

void init_copy_done(struct init_copy *copy)
{
        while (copy->n > 0)
                file_done(&copy->files[--copy->n]);
        free(TAKE_PTR(copy->files));
}

/* A file's content or a link's target, of `st->st_size` bytes. */
static int read_data(int fd, const struct stat *st, char **ret)
{
        _cleanup_close_ int readable = S_ISREG(st->st_mode) ? inode_reopen(fd) : -EBADF;
        _cleanup_free_ char *data = calloc(1, st->st_size + 1);
        ssize_t n;

        if (!data)
                return error_oom();

        if (S_ISLNK(st->st_mode))
                n = readlinkat(fd, "", data, st->st_size + 1) < 0 ? -errno : 0;
        else
                n = readable < 0 ? readable : pread_all(readable, data, st->st_size, 0);
        if (n < 0)
                return error_errno((int) n, "cannot read it");

        *ret = TAKE_PTR(data);
        return 0;
}

/* Returns 1 if the layer still shows it. */
static int read_file(struct reader *reader, struct lamina_init_file *file)
{
        LOWER_FILE(first);
        LOWER_FILE(now);
        _cleanup_free_ char *data = NULL, *shown_data = NULL;
        struct stat st, shown;
        int r;

        r = lowers_find(reader->init, file->path, &st, &first);
        if (r > 0)
                r = lowers_find(reader->shown, file->path, &shown, &now);
        if (r <= 0 || (st.st_mode & S_IFMT) != (shown.st_mode & S_IFMT))
                return r < 0 ? r : 0;

        file->mode = shown.st_mode;
        if (S_ISDIR(st.st_mode))
                return 1;
        if (st.st_size != shown.st_size)
                return 0;

        r = read_data(first.fd, &st, &data) ?: read_data(now.fd, &shown, &shown_data);
        if (r < 0 || memcmp(data, shown_data, st.st_size) != 0)
                return r;

        file->data = TAKE_PTR(data);
        file->size = st.st_size;
        return 1;
}

static int add_file(void *userdata, const char *name)
{
        struct reader *reader = userdata;
        struct init_copy *copy = reader->copy;
        _cleanup_(file_done) struct lamina_init_file file = { 0 };
        struct lamina_init_file *files;
        char *path;
        int r;

        if (asprintf(&path, "%s%s%s", reader->directory, *reader->directory ? "/" : "", name) < 0)
                return error_oom();
        file.path = path;

        r = read_file(reader, &file);
        if (r <= 0)
                return r < 0 ? error_prefix(r, "the init file \"/%s\"", path) : 0;

        files = reallocarray(copy->files, copy->n + 1, sizeof(*files));
        if (!files)
                return error_oom();

        copy->files = files;
        files[copy->n++] = TAKE_VALUE(file, (struct lamina_init_file){ 0 });
        return 0;
}

/* Returns 1 if the parent has that name, so that the directory needs no entry of its own. */
static int add_children(struct reader *reader, const char *directory)
{
        struct stat st;
        int r, in_parent = lowers_find(reader->parent, directory, &st, NULL);

        /* Nothing can lie below a file. What lies below a link goes where that leads. */
        if (in_parent < 0 || (in_parent && !S_ISDIR(st.st_mode) && !S_ISLNK(st.st_mode)))
                return in_parent;

        reader->directory = directory;
        r = lowers_list(reader->init, directory, add_file, reader);
        return r < 0 ? r : in_parent;
}

static int read_all(struct reader *reader)
{
        struct init_copy *copy = reader->copy;
        size_t kept = 0;
        int r;

        reader->directory = "";
        r = lowers_list(reader->init, ".", add_file, reader);

        /* The list grows while this goes through it. */
        for (size_t i = 0; i < copy->n; i++) {
                if (r >= 0)
                        r = S_ISDIR(copy->files[i].mode) ? add_children(reader, copy->files[i].path) : 0;
                if (r == 0)
                        copy->files[kept++] = copy->files[i];
                else
                        file_done(&copy->files[i]);
        }

        copy->n = kept;
        return r < 0 ? r : 0;
}

int init_copy_read(const lamina_store *store, slot_id id, const char *upper, slot_id parent,
                   struct init_copy *copy)
{
        const char *const paths[] = { upper, DIRECTORY_PATH(store, id, LAYER_INIT) };
        const struct lower_trees init = { store->layers_fd, paths + 1, 1 },
                                 both = { store->layers_fd, paths, 2 };
        _cleanup_(stack_done) struct stack stack = { 0 };
        struct lower_trees below;
        _cleanup_(reader_done) struct reader reader = { .copy = copy };
        int r;

        r = stack_of_committed(store, parent, &stack);
        below = (struct lower_trees){ store->layers_fd, stack.paths, stack.n };

        r = r ?: lowers_new(&init, store->rootless, &reader.init);
        r = r ?: lowers_new(upper ? &both : &init, store->rootless, &reader.shown);
        r = r ?: lowers_new(&below, store->rootless, &reader.parent);
        return r ?: read_all(&reader);
}
