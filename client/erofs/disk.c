/* SPDX-License-Identifier: Apache-2.0 */
#include "erofs/disk.h"

#include <string.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "base/error.h"
#include "base/io.h"
#include "base/text.h"

#define READ_SIZE (64 << 10)
#define UUID_OFFSET (EROFS_SUPERBLOCK_OFFSET + offsetof(struct erofs_superblock, uuid))

static const char *const prefixes[] = {
        [1] = "user.",
        [2] = "system.posix_acl_access",
        [3] = "system.posix_acl_default",
        [4] = "trusted.",
        [6] = "security.",
};

const char *erofs_prefix(unsigned number)
{
        return number < ELEMENTSOF(prefixes) ? prefixes[number] : NULL;
}

unsigned erofs_prefix_of(const char *name)
{
        for (unsigned i = 0; i < ELEMENTSOF(prefixes); i++)
                if (prefixes[i] && text_after(name, prefixes[i]))
                        return i;
        return 0;
}

int erofs_checksum(int fd, uint8_t ret[static 16])
{
        _cleanup_free_ char *buffer = malloc(READ_SIZE);
        XXH128_canonical_t sum;
        XXH3_state_t state;
        ssize_t n;

        if (!buffer)
                return error_oom();

        XXH3_128bits_reset(&state);
        for (uint64_t offset = 0; (n = pread_all(fd, buffer, READ_SIZE, offset)) > 0; offset += n) {
                if (offset == 0)
                        memset(buffer + UUID_OFFSET, 0, sizeof(sum));
                XXH3_128bits_update(&state, buffer, n);
        }
        if (n < 0)
                return error_errno((int) n, "cannot read the metadata image");

        XXH128_canonicalFromHash(&sum, XXH3_128bits_digest(&state));
        memcpy(ret, &sum, sizeof(sum));
        return 0;
}
