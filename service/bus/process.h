/* SPDX-License-Identifier: Apache-2.0 */
/* A caller's process, told apart from any later one that has the same pid. */
#pragma once

#include <inttypes.h>
#include <stdbool.h>
#include <sys/types.h>

struct process {
        pid_t pid;           /* 0 for one outside our PID namespace */
        uint64_t start_time; /* in clock ticks since the boot, as /proc and polkit have it */
};

#define PROCESS_NAME_SIZE 48

/* -ESRCH if it has ended. */
int process_find(pid_t pid, struct process *ret);

/* Returns a descriptor that becomes readable when it ends, or -ESRCH. */
int process_open(struct process process);

/* "PID.START", which is no name on a bus. */
char *process_format(struct process process, char buffer[static PROCESS_NAME_SIZE]);
#define PROCESS_NAME(process) process_format((process), (char[PROCESS_NAME_SIZE]){ 0 })
bool process_parse(const char *name, struct process *ret);
