/* SPDX-License-Identifier: Apache-2.0 */
#include "copy/copy.h"

#include <dirent.h>
#include <fcntl.h>
#include <libgen.h>
#include <linux/limits.h>
#include <linux/magic.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <sys/xattr.h>

#include "job/namespace.h"
#include "laminactl.h"

#define DEPTH_MAX 1024
#define CHUNK_SIZE (8 << 20)
#define PAGE_SIZE_MAX (64 << 10)

struct copy {
        const struct copy_side *source, *target;
        struct copy_options options;
        struct stat layer_root; /* of the target, whose owner is the layer's root under any id map */
        struct stat first;      /* the topmost directory that is written to */
        unsigned depth;
};

/* One file on its way. */
struct item {
        int fd; /* O_PATH */
        struct stat st;
        const char *shown;
        int dir_fd; /* where it goes */
        const char *name;
        const char *path; /* of both, from the target's root */
};

#define FD_PATH(fd) fd_path(fd, (char[32]){ 0 })

static const char *fd_path(int fd, char buffer[static 32])
{
        (void) snprintf(buffer, 32, "/proc/self/fd/%d", fd);
        return buffer;
}

static bool is_host(const struct copy_side *side)
{
        return side->root_fd == AT_FDCWD;
}

static int open_on(const struct copy_side *side, const char *path, int flags)
{
        int fd;

        if (!is_host(side))
                return tree_open(side->root_fd, path, O_PATH | flags);

        fd = open(path, O_PATH | O_CLOEXEC | flags);
        return fd < 0 ? -errno : fd;
}

static int fail_xattr(const struct item *item, int to, const char *name, int error)
{
        struct statfs fs;

        if (error != EOPNOTSUPP)
                return fail_errno(error, "cannot copy the attribute %s of \"%s\"", name, item->shown);
        return fail(
                "cannot copy the attribute %s of \"%s\": the target's filesystem does not take it (leave out --archive%s)",
                name, item->shown,
                strncmp(name, "user.", 5) == 0 && fstatfs(to, &fs) == 0 &&
                                (fs.f_type == TMPFS_MAGIC || fs.f_type == OVERLAYFS_SUPER_MAGIC)
                        ? "; tmpfs and layers in memory have user.* attributes from Linux 6.6 on"
                        : "");
}

/* Returns an exit status for a failure that it has reported, and a negative errno for any other. */
static int copy_xattrs(const struct item *item, int to)
{
        const int from = item->fd;
        _cleanup_free_ char *names = allocate(1, XATTR_LIST_MAX), *value = allocate(1, XATTR_SIZE_MAX);
        const ssize_t n = listxattr(FD_PATH(from), names, XATTR_LIST_MAX);

        if (n < 0)
                return errno == EOPNOTSUPP ? 0 : -errno;

        for (const char *name = names; name < names + n; name += strlen(name) + 1) {
                const ssize_t size = getxattr(FD_PATH(from), name, value, XATTR_SIZE_MAX);

                /* A label belongs to the place. */
                if (!streq(name, "security.selinux") &&
                    (size < 0 || setxattr(FD_PATH(to), name, value, size, 0) < 0))
                        return fail_xattr(item, to, name, errno);
        }
        return 0;
}

/* Through the descriptor, since a job may have put a link at the name by now. Returns as the above. */
static int copy_attributes(const struct copy *copy, const struct item *item, int fd)
{
        const struct stat *owner = copy->options.archive ? &item->st : &copy->layer_root;
        const mode_t kept = copy->options.archive || S_ISDIR(item->st.st_mode) ? 07777 : 01777;
        struct stat now;
        int r;

        if (fstat(fd, &now) < 0)
                return -errno;
        if ((now.st_mode & S_IFMT) != (item->st.st_mode & S_IFMT))
                return -ESTALE;

        if ((copy->options.archive || !is_host(copy->target)) &&
            (now.st_uid != owner->st_uid || now.st_gid != owner->st_gid) &&
            fchownat(fd, "", owner->st_uid, owner->st_gid, AT_EMPTY_PATH) < 0)
                return -errno;

        r = copy->options.archive ? copy_xattrs(item, fd) : 0;
        if (r == 0 && !S_ISLNK(now.st_mode) && chmod(FD_PATH(fd), item->st.st_mode & kept) < 0)
                return -errno;
        if (r == 0 && utimensat(AT_FDCWD, FD_PATH(fd),
                                (struct timespec[]){ item->st.st_atim, item->st.st_mtim }, 0) < 0)
                return -errno;
        return r;
}

static int copy_until_end(int from, int to)
{
        char chunk[4096];
        ssize_t n;

        while ((n = read(from, chunk, sizeof(chunk))) > 0)
                for (ssize_t done = 0, written; done < n; done += written) {
                        written = write(to, chunk + done, n - done);
                        if (written < 0 || cancel_signal())
                                return written < 0 ? -errno : -ECANCELED;
                }
        return n < 0 ? -errno : 0;
}

/* Leaves holes as holes. */
static int copy_content(const struct item *item, int to)
{
        _cleanup_close_ int from = open(FD_PATH(item->fd), O_RDONLY | O_NONBLOCK | O_CLOEXEC);
        const off_t size = item->st.st_size;

        if (from < 0)
                return -errno;

        /* A file in /proc claims to be empty, and one in /sys to fill a page. */
        if (item->st.st_blocks == 0 && size <= PAGE_SIZE_MAX)
                return copy_until_end(from, to);

        for (off_t at = 0, end; at < size; at = end) {
                at = lseek(from, at, SEEK_DATA);
                end = at < 0 ? at : lseek(from, at, SEEK_HOLE);
                if (end < 0 && errno == ENXIO)
                        break;
                if (end < 0 || lseek(to, at, SEEK_SET) < 0)
                        return -errno;

                for (ssize_t n = 1; n > 0 && at < end;) {
                        n = sendfile(to, from, &at, end - at < CHUNK_SIZE ? end - at : CHUNK_SIZE);
                        if (n < 0 || cancel_signal())
                                return n < 0 ? -errno : -ECANCELED;
                }
        }
        return ftruncate(to, size) < 0 ? -errno : 0;
}

/* Returns a descriptor of the new file. */
static int make_file(const struct item *item, const char *name)
{
        char target[PATH_MAX] = "";
        int fd, r;

        if (S_ISREG(item->st.st_mode)) {
                _cleanup_close_ int made =
                        openat(item->dir_fd, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

                r = made < 0 ? -errno : copy_content(item, made);
                return r < 0 ? r : TAKE_FD(made);
        }

        if (S_ISLNK(item->st.st_mode))
                r = readlinkat(item->fd, "", target, sizeof(target) - 1) < 0
                            ? -1
                            : symlinkat(target, item->dir_fd, name);
        else
                r = mknodat(item->dir_fd, name, item->st.st_mode & S_IFMT, item->st.st_rdev);

        fd = r < 0 ? r : openat(item->dir_fd, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
        return fd < 0 ? -errno : fd;
}

/* Under another name first, so that a reader sees the old file or the new, and no old link is written
 * through. */
static int copy_file(const struct copy *copy, const struct item *item)
{
        _cleanup_free_ char *name = format_string(".lamina-cp-%016" PRIx64, unique_number());
        _cleanup_close_ int fd = make_file(item, name);
        int r = fd < 0 ? fd : copy_attributes(copy, item, fd);

        /* A program cannot be run while it is open for writing. */
        closep(&fd);
        if (r == 0 && renameat(item->dir_fd, name, item->dir_fd, item->name) < 0)
                r = -errno;
        if (r == 0)
                return 0;

        (void) unlinkat(item->dir_fd, name, 0);
        return r > 0 ? r : fail_errno(r, "cannot copy \"%s\" to \"%s\"", item->shown, item->path);
}

static bool is_same_file(const struct stat *a, const struct stat *b)
{
        return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

/* Whether the directory `dir_fd` is `top`, or lies below it. */
static bool is_within(int dir_fd, const struct stat *top)
{
        _cleanup_close_ int fd = openat(dir_fd, ".", O_PATH | O_CLOEXEC);
        struct stat st, below = { 0 };

        while (fstat(fd, &st) == 0 && !is_same_file(&st, &below)) {
                _cleanup_close_ int left = fd;

                fd = openat(left, "..", O_PATH | O_CLOEXEC);
                if (is_same_file(&st, top))
                        return true;
                below = st;
        }
        return false;
}

static int copy_item(struct copy *copy, struct item *item);

static int copy_child(struct copy *copy, const struct item *directory, int dir_fd, const char *name)
{
        _cleanup_close_ int fd = openat(directory->fd, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
        const int error = errno;
        _cleanup_free_ char *shown = format_string("%s/%s", directory->shown, name);
        _cleanup_free_ char *path = format_string("%s/%s", directory->path, name);

        if (fd < 0)
                return fail_errno(error, "cannot read \"%s\"", shown);
        return copy_item(
                copy,
                &(struct item){ .fd = fd, .shown = shown, .dir_fd = dir_fd, .name = name, .path = path });
}

static int copy_children(struct copy *copy, const struct item *directory, int dir_fd)
{
        struct dirent **entries;
        const int n = scandirat(directory->fd, ".", &entries, NULL, NULL);
        int status = 0;

        if (n < 0)
                return fail_errno(errno, "cannot list \"%s\"", directory->shown);

        if (copy->depth++ == 0)
                (void) fstat(dir_fd, &copy->first);
        for (int i = 0; i < n; i++) {
                const char *name = entries[i]->d_name;

                if (!streq(name, ".") && !streq(name, ".."))
                        status |= cancel_signal() ? EXIT_FAILURE : copy_child(copy, directory, dir_fd, name);
                free(entries[i]);
        }
        copy->depth--;
        free((void *) entries);
        return status;
}

/* One that exists keeps its own attributes. */
static int copy_directory(struct copy *copy, const struct item *item)
{
        _cleanup_close_ int fd = -EBADF;
        int status, r;
        bool is_new;

        if (copy->depth > 0 && is_same_file(&item->st, &copy->first))
                return fail("cannot copy \"%s\" into itself", copy->source->text);
        if (copy->depth == DEPTH_MAX)
                return fail("cannot copy \"%.200s...\": it is more than %d levels deep", item->shown,
                            DEPTH_MAX);

        is_new = mkdirat(item->dir_fd, item->name, 0700) == 0;
        if (is_new || errno == EEXIST)
                fd = openat(item->dir_fd, item->name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
        if (fd < 0)
                fd = -errno;

        /* As for /lib in most images. */
        if (fd == -ENOTDIR && !is_new && !is_host(copy->target))
                fd = open_on(copy->target, item->path, O_DIRECTORY);
        if (fd < 0)
                return fail_errno(fd, "cannot copy the directory \"%s\" to \"%s\"", item->shown, item->path);

        status = copy_children(copy, item, fd);
        r = is_new ? copy_attributes(copy, item, fd) : 0;
        return r < 0 ? fail_errno(r, "cannot copy the attributes of \"%s\"", item->shown) : r ?: status;
}

static int copy_item(struct copy *copy, struct item *item)
{
        if (fstat(item->fd, &item->st) < 0)
                return fail_errno(errno, "cannot read \"%s\"", item->shown);

        if (S_ISSOCK(item->st.st_mode))
                warn("left out the socket \"%s\"", item->shown);
        else if ((S_ISCHR(item->st.st_mode) || S_ISBLK(item->st.st_mode)) && !copy->options.archive)
                warn("left out the device \"%s\" (use --archive to copy it)", item->shown);
        else
                return S_ISDIR(item->st.st_mode) ? copy_directory(copy, item) : copy_file(copy, item);
        return 0;
}

/* A copy onto its source would replace each file with one that has lost its owner and its links. */
static int refuse_overlap(const struct copy *copy, const struct item *item)
{
        _cleanup_close_ int fd = open_on(copy->target, item->path, O_DIRECTORY);
        struct stat old;

        if ((fstatat(item->dir_fd, item->name, &old, AT_SYMLINK_NOFOLLOW) == 0 &&
             is_same_file(&old, &item->st)) ||
            (S_ISDIR(item->st.st_mode) && is_within(fd >= 0 ? fd : item->dir_fd, &item->st)))
                return fail("cannot copy \"%s\" into itself", copy->source->text);
        return 0;
}

/* The target is no directory, and so the copy's own name. */
static int copy_as(struct copy *copy, struct item *item)
{
        const struct copy_side *target = copy->target;
        _cleanup_free_ char *above = format_string("%s", target->path),
                            *last = format_string("%s", target->path);
        _cleanup_close_ int dir_fd = open_on(target, dirname(above), O_DIRECTORY);
        struct stat old;

        item->dir_fd = dir_fd;
        item->name = basename(last);
        item->path = target->path;
        if (dir_fd < 0)
                return fail_errno(dir_fd, "cannot copy to \"%s\"", target->text);
        if (target->path[strlen(target->path) - 1] == '/' && !S_ISDIR(item->st.st_mode))
                return fail("cannot copy to \"%s\": there is no such directory", target->text);

        if (is_host(target) && fstatat(dir_fd, item->name, &old, AT_SYMLINK_NOFOLLOW) == 0 &&
            !S_ISREG(old.st_mode) && (old.st_mode & S_IFMT) != (item->st.st_mode & S_IFMT))
                return fail("cannot copy to \"%s\": %s", target->text,
                            S_ISLNK(old.st_mode) ? "it is a symbolic link (end it with a slash to follow it)"
                                                 : "it is neither a file nor a directory");
        return refuse_overlap(copy, item) ?: copy_item(copy, item);
}

int copy_tree(const struct copy_side *source, const struct copy_side *target, struct copy_options options)
{
        _cleanup_close_ int fd = open_on(source, source->path, options.follow ? 0 : O_NOFOLLOW);
        _cleanup_close_ int dir_fd =
                open_on(target, target->path, O_DIRECTORY | (is_host(target) ? O_NOFOLLOW : 0));
        _cleanup_free_ char *last = format_string("%s", source->path), *path = NULL;
        struct copy copy = { .source = source, .target = target, .options = options };
        struct item item = { .fd = fd, .shown = source->text, .dir_fd = dir_fd, .name = basename(last) };

        if (fd < 0 || fstat(fd, &item.st) < 0)
                return fail_errno(fd < 0 ? fd : errno, "cannot read \"%s\"", source->text);
        if (!is_host(target) && fstat(target->root_fd, &copy.layer_root) < 0)
                return fail_errno(errno, "cannot copy to \"%s\"", target->text);
        if (dir_fd == -ENOENT || dir_fd == -ENOTDIR)
                return copy_as(&copy, &item);
        if (dir_fd < 0)
                return fail_errno(dir_fd, "cannot copy to \"%s\"", target->text);

        /* A source without a name of its own stands for what is in it. */
        item.path = target->path;
        if (streq(item.name, ".") || streq(item.name, "..") || streq(item.name, "/")) {
                item.name = ".";
                return refuse_overlap(&copy, &item) ?: copy_children(&copy, &item, dir_fd);
        }

        item.path = path = format_string("%s/%s", target->path, item.name);
        return refuse_overlap(&copy, &item) ?: copy_item(&copy, &item);
}
