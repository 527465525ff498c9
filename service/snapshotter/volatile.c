/* SPDX-License-Identifier: Apache-2.0 */
#include "volatile.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <systemd/sd-id128.h>

#include "common/cleanup.h"

#define STAMP_SIZE (sizeof("boot-") + SD_ID128_STRING_MAX)

/* Also gives the name of this boot's stamp. */
static int open_work(const char *work, char stamp[STAMP_SIZE])
{
        sd_id128_t boot;

        if (sd_id128_get_boot(&boot) < 0)
                return -1;

        snprintf(stamp, STAMP_SIZE, "boot-" SD_ID128_FORMAT_STR, SD_ID128_FORMAT_VAL(boot));
        return open(work, O_PATH | O_DIRECTORY | O_CLOEXEC);
}

bool volatile_begin(const char *work)
{
        char stamp[STAMP_SIZE];
        _cleanup_close_ int fd = open_work(work, stamp);

        return fd >= 0 && mknodat(fd, stamp, S_IFREG | 0600, 0) == 0;
}

bool volatile_renew(const char *work)
{
        char stamp[STAMP_SIZE];
        _cleanup_close_ int fd = open_work(work, stamp);

        if (fd < 0 || faccessat(fd, stamp, F_OK, 0) < 0)
                return false;

        /* If the marker stays, containerd's mount fails and says so. */
        unlinkat(fd, "work/incompat/volatile/dirty", 0);
        unlinkat(fd, "work/incompat/volatile", AT_REMOVEDIR);
        unlinkat(fd, "work/incompat", AT_REMOVEDIR);
        return true;
}
