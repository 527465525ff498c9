/* SPDX-License-Identifier: Apache-2.0 */
/* What the store needs to know of the machine and the process that it runs in. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Where a file is, and when it changed, as one system call tells. */
struct file_location {
        uint64_t device;
        uint64_t inode;
        uint64_t mount;      /* never the same for two mounts of one boot; 0 before Linux 6.8 */
        uint64_t birth_nsec; /* tells it from an earlier file with its inode number; 0 where unknown */
        uint64_t modified_nsec;
        uint64_t changed_nsec;
        uint32_t n_links;
        uint32_t uid;
        uint32_t gid;
};

int host_locate(int fd, struct file_location *ret);

int host_boot_id(uint8_t ret[static 16]);

/* Changes when the filesystem on `device` is mounted anew, but not with bind mounts. 0 where unknown. */
uint64_t host_filesystem_instance(uint64_t device);

/* The inode number of one of this thread's namespaces, such as "pid". */
int host_namespace(const char *kind, uint64_t *ret);

/* Whether we lack the privileges of the initial user namespace. */
bool host_is_rootless(void);

/* Refuses a filesystem on which overlayfs cannot keep an upper directory. */
int host_check_filesystem(int fd);

/* A directory on tmpfs for a new segment. */
int host_runtime_directory(char *buffer, size_t size);
