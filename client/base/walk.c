/* SPDX-License-Identifier: Apache-2.0 */
#include "base/walk.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "base/io.h"
#include "common/cleanup.h"
#include "common/closed-stdio.h"

/* Below this depth a directory is closed while we are in its child, and found again through "..". */
#define OPEN_LEVELS 32

struct level {
        struct level *up;
        unsigned depth;
        int fd;
        ino_t inode; /* known while `fd` is closed */
        char *queue; /* the names of its subdirectories, each with its NUL */
        size_t size, capacity, done;
        char name[];
};

static struct level *level_pop(struct level *level)
{
        struct level *up = level->up;

        closep(&level->fd);
        free(level->queue);
        free(level);
        return up;
}

static int enqueue(struct level *level, const char *name)
{
        size_t size = strlen(name) + 1;

        if (level->size + size > level->capacity) {
                size_t capacity = 2 * (level->size + size);
                char *queue = realloc(level->queue, capacity);

                if (!queue)
                        return -ENOMEM;
                level->queue = queue;
                level->capacity = capacity;
        }

        memcpy(level->queue + level->size, name, size);
        level->size += size;
        return 0;
}

static int visit(struct level *level, const struct dirent64 *entry, struct walker *walker)
{
        unsigned type = entry->d_type;
        struct stat st;
        int r;

        if (strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0)
                return 0;

        if (type == DT_UNKNOWN) {
                if (fstatat(level->fd, entry->d_name, &st, AT_SYMLINK_NOFOLLOW) < 0)
                        return -errno;
                type = IFTODT(st.st_mode);
        }

        r = walker->visit(walker, level->fd, entry->d_name, type);
        return r == 0 && type == DT_DIR ? enqueue(level, entry->d_name) : r;
}

static int scan(struct level *level, struct walker *walker)
{
        _Alignas(struct dirent64) char buffer[16384];
        ssize_t size;

        while ((size = getdents64(level->fd, buffer, sizeof(buffer))) > 0)
                for (ssize_t at = 0; at < size;) {
                        const struct dirent64 *entry = (const struct dirent64 *) (buffer + at);
                        int r = visit(level, entry, walker);

                        if (r < 0 && r != -ENOENT)
                                return r;
                        at += entry->d_reclen;
                }

        return size < 0 && errno != ENOENT ? -errno : 0;
}

static int descend(struct level **top, int dir_fd, const char *name, struct walker *walker)
{
        struct level *up = *top, *level;
        size_t size = strlen(name) + 1;
        struct stat st;
        int fd;

        fd = directory_open(dir_fd, name);
        if (fd < 0)
                return up && (fd == -ENOENT || fd == -ENOTDIR || fd == -ELOOP) ? 0 : fd;

        level = calloc(1, sizeof(*level) + size);
        if (!level) {
                close(fd);
                return -ENOMEM;
        }
        level->up = up;
        level->depth = up ? up->depth + 1 : 0;
        level->fd = fd;
        memcpy(level->name, name, size);
        *top = level;

        if (up && up->depth >= OPEN_LEVELS) {
                if (fstat(up->fd, &st) < 0)
                        return -errno;
                up->inode = st.st_ino;
                closep(&up->fd);
        }

        return scan(level, walker);
}

static int ascend(struct level **top, int root_fd, struct walker *walker)
{
        struct level *level = *top, *up = level->up;
        struct stat st;
        int r = 0;

        if (up && up->fd < 0) {
                up->fd = stdio_move_above(openat(level->fd, "..", O_RDONLY | O_DIRECTORY | O_CLOEXEC));
                if (up->fd < 0 || fstat(up->fd, &st) < 0)
                        return -errno;
                if (st.st_ino != up->inode)
                        return -ESTALE;
        }

        closep(&level->fd);
        if (walker->leave)
                r = walker->leave(walker, up ? up->fd : root_fd, level->name);

        *top = level_pop(level);
        return r == -ENOENT ? 0 : r;
}

int walk(int dir_fd, const char *name, struct walker *walker)
{
        struct level *top = NULL;
        int r = descend(&top, dir_fd, name, walker);

        while (r >= 0 && top)
                if (top->done < top->size) {
                        const char *next = top->queue + top->done;

                        top->done += strlen(next) + 1;
                        r = descend(&top, top->fd, next, walker);
                } else
                        r = ascend(&top, dir_fd, walker);

        while (top)
                top = level_pop(top);
        return r;
}
