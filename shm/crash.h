/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Crash points: the steps that change shared or durable state. In a test build, LAMINA_CRASH_AT=NAME[:N]
 * kills the process the Nth time it reaches one, LAMINA_STOP_AT stops it there, and LAMINA_CRASH_LOG names
 * a file to which each point reached is appended. The name * stands for every point. Other builds contain
 * none of this.
 */
#pragma once

#ifdef LAMINA_CRASH_POINTS
void crash_point(const char *name);
#define CRASH_POINT(name) crash_point(name)
#else
#define CRASH_POINT(name) ((void) 0)
#endif
