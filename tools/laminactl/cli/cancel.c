/* SPDX-License-Identifier: Apache-2.0 */
#include "cli/cancel.h"

#include <signal.h>
#include <stdatomic.h>

#include "util.h"

static atomic_int noted;

static void remember(int number)
{
        noted = number;
}

void cancel_on_signals(void)
{
        static const int numbers[] = { SIGINT, SIGTERM, SIGHUP };
        const struct sigaction action = { .sa_handler = remember, .sa_flags = SA_RESETHAND };

        for (size_t i = 0; i < ELEMENTSOF(numbers); i++) {
                struct sigaction old;

                /* What nohup or a shell's background job ignores stays ignored. */
                if (sigaction(numbers[i], NULL, &old) == 0 && old.sa_handler != SIG_IGN)
                        sigaction(numbers[i], &action, NULL);
        }
}

int cancel_signal(void)
{
        return noted;
}

void die_of_signal(int number)
{
        sigset_t set;

        sigemptyset(&set);
        sigaddset(&set, number);
        signal(number, SIG_DFL);
        sigprocmask(SIG_UNBLOCK, &set, NULL);
        raise(number);
        _exit(128 + number);
}
