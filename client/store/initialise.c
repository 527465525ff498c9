/* SPDX-License-Identifier: Apache-2.0 */
#include "store/initialise.h"

#include <fcntl.h>
#include <libgen.h>
#include <string.h>
#include <sys/stat.h>

#include "base/io.h"
#include "base/walk.h"
#include "common/closed-stdio.h"
#include "content/form.h"
#include "kernel/host.h"
#include "records/superblock.h"
#include "shm/crash.h"

static int refuse_missing(void)
{
        return error_set(-ENOENT, "there is no store there");
}

/* Returns a descriptor of the directory. Each that it makes is flushed into its parent. */
static int make_directories(const char *path, mode_t mode)
{
        _cleanup_free_ char *for_parent = strdup(path), *for_name = strdup(path);
        _cleanup_close_ int parent_fd = -EBADF;
        const char *name;
        int fd, r;

        if (!for_parent || !for_name)
                return error_oom();

        fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        if (fd >= 0)
                return fd;

        name = basename(for_name);
        if (errno != ENOENT || strcmp(name, ".") == 0)
                return error_errno(-errno, "cannot open %s", path);

        parent_fd = make_directories(dirname(for_parent), 0755);
        r = parent_fd < 0 ? parent_fd : host_check_filesystem(parent_fd);
        if (r < 0)
                return r;

        if ((mkdirat(parent_fd, name, mode) < 0 && errno != EEXIST) || fsync(parent_fd) < 0)
                return error_errno(-errno, "cannot create %s", path);

        fd = openat(parent_fd, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        return fd < 0 ? error_errno(-errno, "cannot open %s", path) : fd;
}

static int find_other_file(struct walker *walker, int dir_fd, const char *name, unsigned type)
{
        (void) walker, (void) dir_fd, (void) type;
        return strcmp(name, "lost+found") == 0 ? WALK_SKIP : -ENOTEMPTY;
}

static bool is_empty(int dir_fd, const char *name)
{
        int r = walk(dir_fd, name, &(struct walker){ .visit = find_other_file });

        return r >= 0 || r == -ENOENT;
}

/* A store's own files do not count: another client may be making it just now, or have died doing so. */
static int find_foreign_file(struct walker *walker, int dir_fd, const char *name, unsigned type)
{
        static const char *const own[] = { STORE_LOCK, STORE_LAYERS, STORE_OVERFLOW,      STORE_EMPTY,
                                           STORE_DATA, STORE_DONORS, (STORE_TABLE ".new") };

        for (size_t i = 0; i < ELEMENTSOF(own); i++)
                if (strcmp(name, own[i]) == 0)
                        return WALK_SKIP;
        return find_other_file(walker, dir_fd, name, type);
}

static bool is_among_other_files(int root_fd)
{
        return walk(root_fd, ".", &(struct walker){ .visit = find_foreign_file }) == -ENOTEMPTY &&
               faccessat(root_fd, STORE_TABLE, F_OK, AT_EACCESS) < 0;
}

/* A table without a superblock gets a new one, which must not happen to someone's file of that name. */
static int check_table_is_ours(int root_fd)
{
        _cleanup_close_ int fd = -EBADF;
        struct superblock superblock;

        if (faccessat(root_fd, STORE_LAYERS, F_OK, AT_EACCESS) == 0 || errno != ENOENT)
                return 0;

        fd = openat(root_fd, STORE_TABLE, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
        if (fd < 0 && errno == ENOENT)
                return 0;
        if (fd < 0 || superblock_read(fd, &superblock) < 0)
                return error_set(-EEXIST,
                                 "its file \"" STORE_TABLE "\" is not a store's (choose another directory)");
        return 0;
}

int store_open_root(lamina_store *store, uint64_t flags, uid_t *ret_owner)
{
        const bool may_create = !(flags & LAMINA_STORE_EXISTING);
        struct stat table;
        char *absolute;
        int r;

        store->root_fd = open(store->root, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        if (store->root_fd < 0) {
                if (errno != ENOENT)
                        return error_set(-errno, "%s", strerrordesc_np(errno));
                store->root_fd = may_create ? make_directories(store->root, 0700) : refuse_missing();
                if (store->root_fd < 0)
                        return store->root_fd;
        }

        store->root_fd = stdio_move_above(store->root_fd);
        absolute = store->root_fd < 0 ? NULL : realpath(store->root, NULL);
        if (!absolute)
                return error_errno(-errno, "cannot resolve its path");
        free(store->root);
        store->root = absolute;

        *ret_owner = 0;
        if (fstatat(store->root_fd, STORE_TABLE, &table, 0) == 0) {
                *ret_owner = table.st_uid;
                return check_table_is_ours(store->root_fd);
        }
        if (errno != ENOENT)
                return 0;
        if (!may_create)
                return refuse_missing();
        if ((flags & LAMINA_STORE_DEDICATED) && is_among_other_files(store->root_fd))
                return error_set(-ENOTEMPTY, "there is no store there, and the directory has other files");

        r = host_check_filesystem(store->root_fd);
        if (r < 0)
                return r;

        /* A directory that has other uses keeps its mode. All that the store puts in it is private anyway. */
        if (is_empty(store->root_fd, ".") && faccessat(store->root_fd, ".", W_OK, AT_EACCESS) == 0)
                (void) fchmod(store->root_fd, 0700);
        return 0;
}

int store_initialise(lamina_store *store, bool may_create)
{
        static const char *const directories[] = { STORE_LAYERS, STORE_OVERFLOW, STORE_EMPTY };
        struct superblock superblock;
        int r;

        if (store->table.fd < 0 && !may_create)
                return refuse_missing();
        if (store->table.fd < 0 && !is_empty(store->root_fd, STORE_LAYERS))
                return error_set(-EBADMSG,
                                 "it has layers but no file \"" STORE_TABLE "\" (restore that file, or "
                                 "create it empty to recover what the layers' directories tell)");

        for (size_t i = 0; i < ELEMENTSOF(directories); i++) {
                if (mkdirat(store->root_fd, directories[i], 0700) < 0 && errno != EEXIST)
                        return error_errno(-errno, "cannot create its directory \"%s\"", directories[i]);
                CRASH_POINT("store-directory-made");
        }

        /* It is the root of a view with no parent. */
        r = directory_drop_inherited(store->root_fd, STORE_EMPTY, 0755);
        if (r < 0 || fchmodat(store->root_fd, STORE_EMPTY, 0755, 0) < 0)
                return error_errno(r < 0 ? r : -errno, "cannot set up its directory \"" STORE_EMPTY "\"");

        if (store->table.fd >= 0 && superblock_read(store->table.fd, &superblock) != -EBADMSG)
                return 0;

        r = superblock_init(&superblock, host_is_rootless() ? SUPERBLOCK_ROOTLESS : 0)
                    ?: form_initialise(store, store->table.fd < 0, &superblock.incompatible);
        if (r < 0)
                return r;

        return store->table.fd < 0 ? table_create(store->root_fd, &superblock)
                                   : superblock_write(store->table.fd, &superblock);
}
