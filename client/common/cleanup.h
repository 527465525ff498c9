/* SPDX-License-Identifier: Apache-2.0 */
/* Scope-bound resources, and the few macros that the library and both programs use. */
#pragma once

#include <dirent.h>
#include <errno.h>
#include <pthread.h>
#include <stddef.h>
#include <stdlib.h>
#include <unistd.h>

#define ELEMENTSOF(array) (sizeof(array) / sizeof((array)[0]))
#define CONTAINER_OF(pointer, type, member)                                                                  \
        ((type *) (void *) ((char *) (pointer) - (offsetof(type, member))))

#define _cleanup_(function) __attribute__((cleanup(function)))
#define _cleanup_free_ _cleanup_(freep)
#define _cleanup_close_ _cleanup_(closep)
#define _printf_(format_index, first) __attribute__((format(printf, format_index, first)))
#define _unused_ __attribute__((unused))

/* These move a resource out of a variable that would release it. */
#define TAKE_VALUE(variable, empty)                                                                          \
        ({                                                                                                   \
                __auto_type value_ = (variable);                                                             \
                (variable) = (empty);                                                                        \
                value_;                                                                                      \
        })
#define TAKE_PTR(pointer) TAKE_VALUE(pointer, NULL)
#define TAKE_FD(fd) TAKE_VALUE(fd, -EBADF)

static inline void freep(void *pointer)
{
        free(*(void **) pointer);
}

static inline void closep(int *fd)
{
        int saved = errno;

        if (*fd >= 0)
                close(*fd);
        *fd = -EBADF;
        errno = saved;
}

static inline void closedirp(DIR **dir)
{
        if (*dir)
                closedir(*dir);
}

static inline pthread_mutex_t *mutex_lock(pthread_mutex_t *mutex)
{
        pthread_mutex_lock(mutex);
        return mutex;
}

static inline void mutex_unlockp(pthread_mutex_t **mutex)
{
        pthread_mutex_unlock(*mutex);
}

/* Holds the mutex to the end of the enclosing block. */
#define LOCKED(mutex) _cleanup_(mutex_unlockp) _unused_ pthread_mutex_t *locked_ = mutex_lock(mutex)
