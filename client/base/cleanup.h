/* SPDX-License-Identifier: Apache-2.0 */
/* Scope-bound resources, and the few macros that all of the library uses. */
#pragma once

#include <dirent.h>
#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#define ELEMENTSOF(array) (sizeof(array) / sizeof((array)[0]))

#define _cleanup_(function) __attribute__((cleanup(function)))
#define _cleanup_free_ _cleanup_(freep)
#define _cleanup_close_ _cleanup_(closep)
#define _printf_(format_index, first) __attribute__((format(printf, format_index, first)))

/* These move a resource out of a variable that would release it. */
#define TAKE_PTR(pointer)                                                                                    \
        ({                                                                                                   \
                __typeof__(pointer) taken_ = (pointer);                                                      \
                (pointer) = NULL;                                                                            \
                taken_;                                                                                      \
        })
#define TAKE_FD(fd)                                                                                          \
        ({                                                                                                   \
                int taken_ = (fd);                                                                           \
                (fd) = -EBADF;                                                                               \
                taken_;                                                                                      \
        })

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

static inline int cancel_disable(void)
{
        int state;

        pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &state);
        return state;
}

static inline void cancel_restore(const int *state)
{
        pthread_setcancelstate(*state, NULL);
}

/* A thread cancelled inside a call would keep its reservations for as long as its process lives. */
#define NO_CANCEL() _cleanup_(cancel_restore) __attribute__((unused)) int cancel_state_ = cancel_disable()
