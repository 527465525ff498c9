/* SPDX-License-Identifier: Apache-2.0 */
#include "store/find-segment.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "common/cleanup.h"
#include "common/closed-stdio.h"
#include "kernel/descriptors.h"

struct search {
        const struct superblock *superblock;
        const struct file_location *place;
        struct segment **ret;
};

/* The directory may be open to all, so a file there counts only if it is the store's owner's. */
static int map(const struct search *search, const char *path, int flags)
{
        _cleanup_close_ int fd =
                stdio_move_above(open(path, O_RDWR | O_CLOEXEC | O_NONBLOCK | O_NOCTTY | flags));
        _cleanup_(segment_freep) struct segment *segment = NULL;
        struct stat st;
        int r;

        if (fd < 0)
                return errno == EMFILE || errno == ENFILE || errno == ENOMEM ? -errno : -ESTALE;
        if (fstat(fd, &st) < 0 || !S_ISREG(st.st_mode) ||
            (st.st_uid != search->place->uid && st.st_uid != 0 && st.st_uid != geteuid()))
                return -ESTALE;

        r = segment_map(TAKE_FD(fd), true, &segment);
        if (r < 0)
                return r;
        if (memcmp(identity_of(segment)->nonce, search->superblock->segment_nonce,
                   sizeof(search->superblock->segment_nonce)) != 0)
                return -ESTALE;

        *search->ret = TAKE_PTR(segment);
        return 0;
}

int segment_find_by_name(const struct superblock *superblock, const struct file_location *place,
                         struct segment **ret)
{
        return map(&(struct search){ superblock, place, ret }, superblock->segment_path, O_NOFOLLOW);
}

static int try_descriptor(void *search, int pid, int number, const char *path)
{
        (void) pid, (void) number;
        return map(search, path, 0) >= 0;
}

int segment_find_in_clients(const struct superblock *superblock, const struct file_location *place,
                            struct segment **ret)
{
        const char *name = basename(superblock->segment_path);
        struct search search = { superblock, place, ret };

        /* Twice, since a client that we have passed may join just before the one ahead of us leaves. */
        for (unsigned pass = 0; *name && pass < 2; pass++)
                if (descriptors_each(name, try_descriptor, &search) > 0)
                        return 0;
        return -ESTALE;
}
