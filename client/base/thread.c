/* SPDX-License-Identifier: Apache-2.0 */
#include "base/thread.h"

#include <signal.h>

#include "base/error.h"

int thread_start(pthread_t *ret, void *(*function)(void *), void *argument)
{
        sigset_t all, saved;
        int r;

        sigfillset(&all);
        pthread_sigmask(SIG_SETMASK, &all, &saved);
        r = pthread_create(ret, NULL, function, argument);
        pthread_sigmask(SIG_SETMASK, &saved, NULL);

        return r == 0 ? 0 : error_errno(-r, "cannot start a thread");
}
