/* SPDX-License-Identifier: Apache-2.0 */
/* The mount API. glibc wraps it from 2.36 on, but a program that used those wrappers would not start on 2.34.
 */
#pragma once

#include_next <sys/mount.h>

#include <linux/mount.h>
#include <sys/syscall.h>
#include <unistd.h>

#define fsopen sys_fsopen
static inline int fsopen(const char *type, unsigned flags)
{
        return (int) syscall(SYS_fsopen, type, flags);
}

#define fsconfig sys_fsconfig
static inline int fsconfig(int fd, unsigned command, const char *key, const void *value, int number)
{
        return (int) syscall(SYS_fsconfig, fd, command, key, value, number);
}

#define fsmount sys_fsmount
static inline int fsmount(int fd, unsigned flags, unsigned attributes)
{
        return (int) syscall(SYS_fsmount, fd, flags, attributes);
}

#define fspick sys_fspick
static inline int fspick(int dir_fd, const char *path, unsigned flags)
{
        return (int) syscall(SYS_fspick, dir_fd, path, flags);
}

#define open_tree sys_open_tree
static inline int open_tree(int dir_fd, const char *path, unsigned flags)
{
        return (int) syscall(SYS_open_tree, dir_fd, path, flags);
}

#define move_mount sys_move_mount
static inline int move_mount(int from_fd, const char *from, int to_fd, const char *to, unsigned flags)
{
        return (int) syscall(SYS_move_mount, from_fd, from, to_fd, to, flags);
}

#define mount_setattr sys_mount_setattr
static inline int mount_setattr(int dir_fd, const char *path, unsigned flags, struct mount_attr *attributes,
                                size_t size)
{
        return (int) syscall(SYS_mount_setattr, dir_fd, path, flags, attributes, size);
}
