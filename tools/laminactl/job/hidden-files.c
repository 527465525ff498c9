/* SPDX-License-Identifier: Apache-2.0 */
#include "job/hidden-files.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "job/namespace.h"

/* Where `path` leads through the tree's symbolic links, as the kernel names it. Empty if nowhere. */
static void locate(int tree_fd, const char *path, int flags, char ret[static PATH_MAX])
{
        _cleanup_close_ int fd = tree_open(tree_fd, path, O_PATH | flags);
        _cleanup_free_ char *link = format_string("/proc/self/fd/%d", fd);
        const ssize_t length = readlink(link, ret, PATH_MAX - 1);

        ret[length > 0 ? length : 0] = '\0';
}

static void warn_below(int tree_fd, const struct lamina_init_file *files, size_t n_files, const char *place,
                       const char *mounted)
{
        char above[PATH_MAX], found[PATH_MAX];
        size_t length;

        locate(tree_fd, place, 0, above);
        length = strlen(above);

        for (size_t i = 0; length > 0 && i < n_files; i++) {
                locate(tree_fd, files[i].path, S_ISDIR(files[i].mode) ? 0 : O_NOFOLLOW, found);
                if (strncmp(found, above, length) == 0 && found[length] == '/') {
                        warn("the job will not see the init file \"%s\": %s hides all that is in \"%s\"",
                             files[i].path, mounted, place);
                        return;
                }
        }
}

void hidden_files_warn(const struct job *job, const struct lamina_init_file *files, size_t n_files,
                       const char *const *covered, const struct extra_mounts *mounts)
{
        _cleanup_close_ int tree_fd = -EBADF;

        if (n_files == 0)
                return;

        tree_fd = open(lamina_mountpoint_path(job->mountpoint), O_PATH | O_CLOEXEC);
        for (; covered && *covered; covered++)
                warn_below(tree_fd, files, n_files, *covered, "a mount of the job's own");
        for (size_t i = 0; i < mounts->n; i++)
                warn_below(tree_fd, files, n_files, mounts->items[i].place, "a --mount");
}
