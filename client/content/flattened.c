/* SPDX-License-Identifier: Apache-2.0 */
#include "content/flattened.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "content/shared.h"
#include "core/heartbeat.h"
#include "erofs/image-reader.h"
#include "shm/crash.h"
#include "shm/wait.h"
#include "unpack/flatten.h"

/* A hundred jobs that start at once let one of them do the work. If that one stalls, each does its own. */
#define PATIENCE_USEC (2 * USEC_PER_SEC)
#define PAUSE_USEC 2000

static int open_image(int dir_fd, const char *path)
{
        const int fd = openat(dir_fd, path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW);

        return fd >= 0           ? fd
               : errno == ENOENT ? error_set(-ENOENT, "%s is missing (run laminactl check)", path)
                                 : error_errno(-errno, "cannot open %s", path);
}

static bool exists(int dir_fd)
{
        return faccessat(dir_fd, SHARED_FLATTENED, F_OK, AT_EACCESS) == 0;
}

static int write_image(int dir_fd, const struct lower_trees *trees)
{
        _cleanup_close_ int fd = openat(dir_fd, ".", O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
        int r = fd < 0 ? error_errno(-errno, "cannot create a file") : flatten(trees, fd);

        if (r < 0)
                return r;
        if (fdatasync(fd) < 0)
                return error_errno(-errno, "cannot flush it");
        CRASH_POINT("flattened-written");

        if (linkat(fd, "", dir_fd, SHARED_FLATTENED, AT_EMPTY_PATH) < 0 && errno != EEXIST)
                return error_errno(-errno, "cannot name it");
        return 0;
}

static int make(const lamina_store *store, slot_id top, const struct lower_trees *trees)
{
        _cleanup_close_ int dir_fd = directory_open_member(store, top, LAYER_SHARED);
        const uint64_t deadline = clock_usec(CLOCK_MONOTONIC) + PATIENCE_USEC;
        int r;

        if (dir_fd < 0)
                return dir_fd;

        while (flock(dir_fd, LOCK_EX | LOCK_NB) < 0 && !exists(dir_fd) &&
               clock_usec(CLOCK_MONOTONIC) < deadline)
                usleep(PAUSE_USEC);
        r = exists(dir_fd) ? 0 : write_image(dir_fd, trees);

        /* Closing would not do: a child that another thread has forked shares the lock. */
        (void) flock(dir_fd, LOCK_UN);
        return r;
}

static int make_in_memory(const struct lower_trees *trees)
{
        _cleanup_close_ int fd = memfd_create(SHARED_FLATTENED, MFD_CLOEXEC);

        if (fd < 0)
                return error_errno(-errno, "cannot make a file in memory");
        return flatten(trees, fd) ?: TAKE_FD(fd);
}

/* With nothing below it, a layer has no whiteouts. */
static const char *choose_path(const struct lower_trees *trees, const char *flattened)
{
        return trees->n_paths == 1 ? trees->paths[0] : flattened;
}

bool flattened_stat(const lamina_store *store, slot_id top, const struct lower_trees *trees, struct stat *ret)
{
        return fstatat(store->layers_fd, choose_path(trees, SHARED_PATH(store, top, SHARED_FLATTENED)), ret,
                       AT_SYMLINK_NOFOLLOW) == 0;
}

int flattened_open(lamina_store *store, slot_id owned, slot_id top, const struct lower_trees *trees)
{
        const char *path = choose_path(trees, SHARED_PATH(store, top, SHARED_FLATTENED));
        int fd = open_image(store->layers_fd, path);

        if (fd != -ENOENT || trees->n_paths == 1)
                return fd;

        HEARTBEAT(store, owned);
        fd = make(store, top, trees) ?: open_image(store->layers_fd, path);
        if (fd == -ENOSPC || fd == -EDQUOT)
                fd = make_in_memory(trees);
        return fd < 0 ? error_prefix(fd, "cannot merge the metadata of its layers") : fd;
}

uint64_t flattened_size(const lamina_store *store, slot_id top)
{
        struct stat st;

        return fstatat(store->layers_fd, SHARED_PATH(store, top, SHARED_FLATTENED), &st, 0) < 0
                       ? 0
                       : (uint64_t) st.st_blocks * 512;
}

int flattened_verify(const lamina_store *store, slot_id top)
{
        return directory_has(store, top, LAYER_SHARED "/" SHARED_FLATTENED, S_IFREG)
                       ? erofs_verify(store->layers_fd, SHARED_PATH(store, top, SHARED_FLATTENED))
                       : 0;
}

int flattened_delete(const lamina_store *store, slot_id top)
{
        if (unlinkat(store->layers_fd, SHARED_PATH(store, top, SHARED_FLATTENED), 0) < 0 && errno != ENOENT)
                return error_errno(-errno, "cannot delete it");
        return 0;
}
