/* SPDX-License-Identifier: Apache-2.0 */
/* clone(2), for a child that shares the caller's memory. */
#pragma once

#include <sched.h>

#ifdef __GLIBC__
/* glibc's other name for clone(). ThreadSanitizer takes every clone() for a fork, and CLONE_VM crashes it. */
int clone_plainly(int (*function)(void *), void *stack, int flags, void *argument, ...) __asm__("__clone");
#else
#define clone_plainly clone
#endif
