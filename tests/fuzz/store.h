/* SPDX-License-Identifier: Apache-2.0 */
/* A store for the targets that need one. */
#pragma once

#include <fcntl.h>
#include <lamina.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/mount.h>

/* It is in memory, and the root is read-only, so an input that found a way out could do no harm. */
static inline lamina_store *fuzz_store(void)
{
        static lamina_store *store;

        if (store)
                return store;

        if (unshare(CLONE_NEWNS) < 0 || mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0 ||
            mount_setattr(AT_FDCWD, "/", 0, &(struct mount_attr){ .attr_set = MOUNT_ATTR_RDONLY },
                          sizeof(struct mount_attr)) < 0 ||
            mount("tmpfs", "/run", "tmpfs", 0, "size=64m") < 0 ||
            lamina_store_open("/run/store", NULL, &store) < 0)
                abort();
        return store;
}
