/* SPDX-License-Identifier: Apache-2.0 */
#include "records/superblock.h"

#include <endian.h>
#include <stdbool.h>
#include <string.h>
#include <sys/random.h>

#include "base/error.h"
#include "base/io.h"
#include "records/checksum.h"
#include "shm/crash.h"

/* Its own inverse. */
static void swap_order(struct superblock *superblock)
{
        superblock->version = htole32(superblock->version);
        superblock->compatible = htole32(superblock->compatible);
        superblock->incompatible = htole32(superblock->incompatible);
        superblock->flags = htole32(superblock->flags);
        superblock->sequence = htole64(superblock->sequence);
        superblock->generation_floor = htole64(superblock->generation_floor);
        superblock->id_map = htole64(superblock->id_map);
        superblock->filesystem_instance = htole64(superblock->filesystem_instance);
        superblock->home_device = htole64(superblock->home_device);
        superblock->home_inode = htole64(superblock->home_inode);
        superblock->home_birth_nsec = htole64(superblock->home_birth_nsec);
}

int superblock_read(int table_fd, struct superblock *ret)
{
        struct superblock copy, best;
        bool found = false;
        int failure = 0;

        for (unsigned i = 0; i < 2; i++) {
                ssize_t n = pread_all(table_fd, &copy, sizeof(copy), table_offset(0, i));

                if (n < 0)
                        failure = (int) n;
                if (n != sizeof(copy) || memcmp(copy.magic, FORMAT_MAGIC, sizeof(copy.magic)) != 0 ||
                    !checksum_holds(&copy))
                        continue;

                swap_order(&copy);
                if (!found || copy.sequence > best.sequence)
                        best = copy;
                found = true;
        }

        if (!found && failure < 0)
                return error_errno(failure, "cannot read its superblock");
        if (!found)
                return error_set(-EBADMSG, "both copies of its superblock are damaged");
        if (best.version > FORMAT_VERSION || (best.incompatible & ~FORMAT_INCOMPATIBLE_KNOWN))
                return error_set(-EPROTO, "it has format %u with features 0x%x, and needs a later release",
                                 best.version, best.incompatible);

        best.segment_path[sizeof(best.segment_path) - 1] = '\0';
        *ret = best;
        return 0;
}

int superblock_write(int table_fd, struct superblock *superblock)
{
        struct superblock copy;
        unsigned first;

        /* The only sound copy must not be the one that a power cut tears. */
        first = pread_all(table_fd, &copy, sizeof(copy), table_offset(0, 1)) != sizeof(copy) ||
                !checksum_holds(&copy);

        superblock->sequence++;
        copy = *superblock;
        swap_order(&copy);
        checksum_seal(&copy);

        for (unsigned i = 0; i < 2; i++) {
                int r = pwrite_all(table_fd, &copy, sizeof(copy), table_offset(0, first ^ i));

                if (r >= 0 && fdatasync(table_fd) < 0)
                        r = -errno;
                if (r < 0)
                        return error_errno(r, "cannot write its superblock");
                CRASH_POINT("superblock-written");
        }
        return 0;
}

int superblock_init(struct superblock *ret, uint32_t flags)
{
        *ret = (struct superblock){ .version = FORMAT_VERSION, .flags = flags };
        memcpy(ret->magic, FORMAT_MAGIC, sizeof(ret->magic));

        return getentropy(ret->store_id, sizeof(ret->store_id)) < 0
                       ? error_errno(-errno, "cannot choose an id")
                       : 0;
}
