/* SPDX-License-Identifier: Apache-2.0 */
/* musl has only the 64-bit forms, under the plain names. */
#pragma once

#include_next <dirent.h>

#undef getdents64
#define getdents64(fd, buffer, size) getdents(fd, (void *) (buffer), size)
#define dirent64 dirent
