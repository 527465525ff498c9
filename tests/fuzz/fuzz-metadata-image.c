/* SPDX-License-Identifier: Apache-2.0 */
/* A damaged metadata image gives errors, and never a crash or a walk without end. */
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "base/io.h"
#include "erofs/disk.h"
#include "unpack/image-inode.h"

#define IMAGE "/dev/shm/fuzz-metadata-image" /* tests/sandbox has a /dev/shm of its own */
#define HEAD_SIZE 512
#define BODY_OFFSET (17 * (uint64_t) EROFS_BLOCK)
#define PATHS_MAX 200

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

struct queue {
        char paths[PATHS_MAX][2 * NAME_MAX];
        size_t n, current;
};

static int add_path(void *userdata, const char *name)
{
        struct queue *queue = userdata;
        char path[sizeof(*queue->paths)];

        if (name[0] == '\0' || strchr(name, '/'))
                abort();
        if (queue->n == PATHS_MAX)
                return 1;

        (void) snprintf(path, sizeof(path), "%.250s/%s", queue->paths[queue->current], name);
        (void) stpcpy(queue->paths[queue->n++], path + (queue->current == 0 ? strlen("./") : 0));
        return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
        static struct queue queue = { .paths = { "." } };
        _cleanup_close_ int fd = open(IMAGE, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
        _cleanup_(erofs_reader_freep) struct erofs_reader *reader = NULL;
        _cleanup_(inode_free) struct inode inode = { 0 };
        const size_t head = MIN(size, HEAD_SIZE);

        if (pwrite_all(fd, data, head, EROFS_SUPERBLOCK_OFFSET) < 0 ||
            pwrite_all(fd, data + head, size - head, BODY_OFFSET) < 0 ||
            ftruncate(fd, (off_t) roundup(BODY_OFFSET + size, EROFS_BLOCK)) < 0)
                abort();
        if (erofs_reader_new(AT_FDCWD, IMAGE, &reader) < 0)
                return 0;

        for (queue.n = 1, queue.current = 0; queue.current < queue.n; queue.current++) {
                struct erofs_inode found;

                if (erofs_find(reader, queue.paths[queue.current], &found) > 0 &&
                    image_inode_read(reader, &found, &inode) >= 0 && S_ISDIR(found.st.st_mode))
                        (void) erofs_list(reader, &found, add_path, &queue);
        }
        return 0;
}
