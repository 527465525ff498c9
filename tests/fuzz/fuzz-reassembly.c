/* SPDX-License-Identifier: Apache-2.0 */
/* The reassembly record. The input is its items: the reader takes them uncompressed too, past LZ4's
 * checksums. */
#include <endian.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/io.h"
#include "common/cleanup.h"
#include "unpack/reassembly-record.h"
#include "unpack/unpack.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static char directory[] = "/tmp/fuzz-reassembly-XXXXXX";
static int dir_fd = -EBADF;

static void remove_layer(void)
{
        unlinkat(dir_fd, LAYER_TREE "/f", 0);
        unlinkat(dir_fd, LAYER_TREE, AT_REMOVEDIR);
        unlinkat(dir_fd, LAYER_REASSEMBLY, 0);
        rmdir(directory);
}

static void make_layer(void)
{
        dir_fd = mkdtemp(directory) ? open(directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
        if (dir_fd < 0 || atexit(remove_layer) != 0 || mkdirat(dir_fd, LAYER_TREE, 0700) < 0 ||
            file_write_flushed(dir_fd, LAYER_TREE "/f", "content", 7) < 0)
                abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
        const uint32_t version[2] = { htole32(REASSEMBLY_VERSION) };
        _cleanup_close_ int fd = -EBADF;
        struct digest empty;

        if (dir_fd < 0)
                make_layer();

        fd = openat(dir_fd, LAYER_REASSEMBLY, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
        if (write_all(fd, REASSEMBLY_MAGIC, 8) < 0 || write_all(fd, version, sizeof(version)) < 0 ||
            write_all(fd, data, size) < 0 || digest_compute("", 0, &empty) < 0)
                abort();

        (void) reassemble_verify(dir_fd, &empty, false);
        return 0;
}
