/* SPDX-License-Identifier: Apache-2.0 */
#include <fcntl.h>
#include <sys/mman.h>
#include <tar.h>

#include "bench/bench.h"

struct tar_header {
        char name[100];
        char mode[8];
        char uid[8];
        char gid[8];
        char size[12];
        char mtime[12];
        char checksum[8];
        char type;
        char link[100];
        char magic[TMAGLEN];
        char version[TVERSLEN];
        char rest[247];
};

int base_layer_open(const char *path)
{
        /* The one directory that the cycle phase writes in, and the two blocks that end a tar. */
        struct tar_header blocks[3] = { {
                .name = "etc/",
                .mode = "0000755",
                .uid = "0000000",
                .gid = "0000000",
                .size = "00000000000",
                .mtime = "00000000000",
                .type = DIRTYPE,
                .magic = TMAGIC,
                .version = { '0', '0' },
        } };
        unsigned sum = sizeof(blocks->checksum) * ' ';
        int fd = path ? open(path, O_RDONLY | O_CLOEXEC) : memfd_create("layer", MFD_CLOEXEC);

        if (fd < 0 || path)
                return fd < 0 ? -errno : fd;

        for (size_t i = 0; i < sizeof(*blocks); i++)
                sum += ((const unsigned char *) blocks)[i];
        snprintf(blocks->checksum, sizeof(blocks->checksum), "%06o ", sum & 0777777);

        if (pwrite(fd, blocks, sizeof(blocks), 0) != sizeof(blocks)) {
                close(fd);
                return -ENOSPC;
        }
        return fd;
}
