/* SPDX-License-Identifier: Apache-2.0 */
#include "change/init-match.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/xattr.h>

#include "base/error.h"
#include "base/io.h"
#include "unpack/inode.h"

#define CHUNK_SIZE 8192

struct member {
        char *path;
        off_t size; /* 0 for all but regular files */
};

struct init_files {
        int root_fd;
        bool user_xattr;
        struct member *members; /* sorted by size */
        size_t n;
        const char *listing; /* the directory that is being read */
};

static int add_member(void *userdata, const char *name)
{
        struct init_files *files = userdata;
        struct member *members = reallocarray(files->members, files->n + 1, sizeof(*members));

        if (!members)
                return error_oom();
        files->members = members;

        members[files->n].size = 0;
        if (asprintf(&members[files->n].path, "%s/%s", files->listing, name) < 0)
                return error_oom();
        files->n++;
        return 0;
}

static int examine_member(struct init_files *files, size_t index)
{
        _cleanup_close_ int fd = inode_open(files->root_fd, files->members[index].path);
        struct stat st;

        if (fd < 0 || fstat(fd, &st) < 0)
                return error_errno(fd < 0 ? fd : -errno, "cannot examine \"%s\"", files->members[index].path);
        if (S_ISREG(st.st_mode))
                files->members[index].size = st.st_size;

        files->listing = files->members[index].path;
        return S_ISDIR(st.st_mode) ? inode_list(fd, add_member, files) : 0;
}

static int compare_sizes(const void *left, const void *right)
{
        const struct member *a = left, *b = right;

        return (a->size > b->size) - (a->size < b->size);
}

int init_files_new(int dir_fd, const char *path, bool user_xattr, struct init_files **ret)
{
        _cleanup_(init_files_freep) struct init_files *files = calloc(1, sizeof(*files));
        int r;

        if (!files)
                return error_oom();

        *files = (struct init_files){ directory_open(dir_fd, path), user_xattr, .listing = "." };
        r = files->root_fd < 0 ? error_errno(files->root_fd, "cannot open it")
                               : inode_list(files->root_fd, add_member, files);
        for (size_t i = 0; r >= 0 && i < files->n; i++)
                r = examine_member(files, i);
        if (r < 0)
                return error_prefix(r, "its init layer");

        if (files->n > 0)
                qsort(files->members, files->n, sizeof(*files->members), compare_sizes);
        *ret = TAKE_PTR(files);
        return 0;
}

void init_files_freep(struct init_files **files)
{
        if (!*files)
                return;

        for (size_t i = 0; i < (*files)->n; i++)
                free((*files)->members[i].path);
        free((*files)->members);
        closep(&(*files)->root_fd);
        free(TAKE_PTR(*files));
}

static int same_target(int a, int b)
{
        char targets[2][PATH_MAX];
        ssize_t n = readlinkat(a, "", targets[0], PATH_MAX), m = readlinkat(b, "", targets[1], PATH_MAX);

        if (n < 0 || m < 0)
                return error_errno(-errno, "cannot read its target");
        return n == m && memcmp(targets[0], targets[1], n) == 0;
}

static int same_bytes(int a, int b)
{
        _cleanup_close_ int first = inode_reopen(a), second = first < 0 ? first : inode_reopen(b);
        char chunks[2][CHUNK_SIZE];

        for (uint64_t offset = 0; second >= 0; offset += CHUNK_SIZE) {
                ssize_t n = pread_all(first, chunks[0], CHUNK_SIZE, offset);
                ssize_t m = pread_all(second, chunks[1], CHUNK_SIZE, offset);

                if (n < 0 || m < 0)
                        return error_errno((int) (n < 0 ? n : m), "cannot read it");
                if (n != m || memcmp(chunks[0], chunks[1], n) != 0)
                        return 0;
                if (n < CHUNK_SIZE)
                        return 1;
        }
        return second;
}

/* Compares the file with what the init layer has at `path`. */
static int match_at(const struct init_files *files, const char *path, int fd, const struct stat *st)
{
        _cleanup_close_ int init_fd = inode_open(files->root_fd, path);
        struct stat init;
        int r;

        if (init_fd == -ENOENT || init_fd == -ENOTDIR || init_fd == -ELOOP)
                return INIT_NONE;
        if (init_fd < 0 || fstat(init_fd, &init) < 0)
                return error_errno(init_fd < 0 ? init_fd : -errno, "cannot look it up in the init layer");

        if (S_ISDIR(init.st_mode))
                return S_ISDIR(st->st_mode) ? INIT_DIRECTORY : INIT_NONE;
        if ((init.st_mode & S_IFMT) != (st->st_mode & S_IFMT) || init.st_size != st->st_size)
                return INIT_CHANGED;

        r = S_ISLNK(init.st_mode) ? same_target(fd, init_fd) : same_bytes(fd, init_fd);
        return r < 0 ? r : r > 0 ? INIT_UNCHANGED : INIT_CHANGED;
}

static size_t first_of_size(const struct init_files *files, off_t size)
{
        size_t low = 0, high = files->n;

        while (low < high) {
                const size_t middle = (low + high) / 2;

                if (files->members[middle].size < size)
                        low = middle + 1;
                else
                        high = middle;
        }
        return low;
}

/* overlayfs marks a file that it copied up, and no file that was created in the mount. */
static bool was_copied_up(const struct init_files *files, int fd)
{
        char path[FD_PATH_SIZE];

        return getxattr(fd_path(fd, NULL, path),
                        files->user_xattr ? "user.overlay.origin" : "trusted.overlay.origin", NULL, 0) >= 0;
}

int init_files_match(const struct init_files *files, const char *path, int fd, const struct stat *st)
{
        int r = match_at(files, path, fd, st);

        if (r != INIT_NONE || !S_ISREG(st->st_mode) || st->st_size == 0)
                return r;

        for (size_t i = first_of_size(files, st->st_size);
             i < files->n && files->members[i].size == st->st_size; i++) {
                r = match_at(files, files->members[i].path, fd, st);
                if (r < 0)
                        return r;
                if (r == INIT_UNCHANGED)
                        return was_copied_up(files, fd) ? INIT_MOVED : INIT_COPIED;
        }
        return INIT_NONE;
}
