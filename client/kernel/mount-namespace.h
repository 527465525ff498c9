/* SPDX-License-Identifier: Apache-2.0 */
/* Mount namespaces other than ours. Each is known by an inode number, which the kernel reuses once it has
 * ended. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

/* For each process whose namespace we may see. Goes on until `visit` returns other than 0, and returns that.
 */
int mount_namespace_each_process(int (*visit)(void *userdata, pid_t pid, uint64_t namespace), void *userdata);

/*
 * Whether one has this number, even if no process is in it. -EOPNOTSUPP, with no message, where the kernel
 * does not list them all: before Linux 6.12, and for anyone but the host's root.
 */
int mount_namespace_exists(uint64_t namespace);

/* Calls `function` on a thread that has entered the namespace of a process. */
int mount_namespace_enter(pid_t pid, void (*function)(void *userdata), void *userdata);
