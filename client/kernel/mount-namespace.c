/* SPDX-License-Identifier: Apache-2.0 */
#include "kernel/mount-namespace.h"

#include <fcntl.h>
#include <linux/nsfs.h>
#include <sched.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include "base/error.h"
#include "base/thread.h"
#include "kernel/host.h"

#ifndef NS_MNT_GET_NEXT
struct mnt_ns_info {
        uint32_t size;
        uint32_t nr_mounts;
        uint64_t mnt_ns_id;
};

#define NS_MNT_GET_NEXT _IOR(NSIO, 11, struct mnt_ns_info)
#define NS_MNT_GET_PREV _IOR(NSIO, 12, struct mnt_ns_info)
#endif

int mount_namespace_each_process(int (*visit)(void *userdata, pid_t pid, uint64_t namespace), void *userdata)
{
        _cleanup_(closedirp) DIR *proc = opendir("/proc");
        int r = 0;

        if (!proc)
                return error_errno(-errno, "cannot list the processes");

        for (const struct dirent *entry; r == 0 && (entry = readdir(proc));) {
                pid_t pid = (pid_t) strtol(entry->d_name, NULL, 10);
                char path[32];
                struct stat st;

                (void) snprintf(path, sizeof(path), "%d/ns/mnt", pid);
                if (pid > 0 && fstatat(dirfd(proc), path, &st, 0) == 0)
                        r = visit(userdata, pid, st.st_ino);
        }
        return r;
}

/* Walks the kernel's list from our own namespace to one of its ends. */
static int search(uint64_t namespace, unsigned long direction)
{
        _cleanup_close_ int fd = open("/proc/thread-self/ns/mnt", O_RDONLY | O_CLOEXEC);
        struct stat st;

        while (fd >= 0 && fstat(fd, &st) == 0) {
                int next;

                if (st.st_ino == namespace)
                        return 1;

                next = ioctl(fd, direction, &(struct mnt_ns_info){ 0 });
                if (next < 0 && errno == ENOENT)
                        return 0;
                closep(&fd);
                fd = next;
        }
        return -EOPNOTSUPP;
}

int mount_namespace_exists(uint64_t namespace)
{
        /* Some kernels pass over those that the caller has no power in, and do not say so. */
        if (host_is_rootless())
                return -EOPNOTSUPP;
        return search(namespace, NS_MNT_GET_NEXT) ?: search(namespace, NS_MNT_GET_PREV);
}

struct visit {
        int fd;
        void (*function)(void *userdata);
        void *userdata;
        int error;
};

/* Only a thread with a root and a working directory of its own may change its mount namespace. */
static void *enter(void *argument)
{
        struct visit *visit = argument;

        if (unshare(CLONE_FS) < 0 || setns(visit->fd, CLONE_NEWNS) < 0)
                visit->error = -errno;
        else
                visit->function(visit->userdata);
        return NULL;
}

int mount_namespace_enter(pid_t pid, void (*function)(void *userdata), void *userdata)
{
        struct visit visit = { .function = function, .userdata = userdata };
        _cleanup_close_ int fd = -EBADF;
        pthread_t thread;
        char path[32];
        int r;

        (void) snprintf(path, sizeof(path), "/proc/%d/ns/mnt", pid);
        visit.fd = fd = open(path, O_RDONLY | O_CLOEXEC);
        if (fd < 0)
                return error_errno(-errno, "cannot open %s", path);

        r = thread_start(&thread, enter, &visit);
        if (r < 0)
                return r;

        pthread_join(thread, NULL);
        return visit.error < 0 ? error_errno(visit.error, "cannot enter %s", path) : 0;
}
