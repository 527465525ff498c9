/* SPDX-License-Identifier: Apache-2.0 */
/* Ctrl-C as a request to undo the work and leave. */
#pragma once

/*
 * From now on SIGINT, SIGTERM and SIGHUP are only noted, and interrupt system calls. Once the store is
 * closed, main() ends the process by that signal. Sending it again ends the process at once.
 */
void cancel_on_signals(void);

/* The signal that was noted, or 0. */
int cancel_signal(void);

/* Ends the process as the signal does by default, so that a calling shell stops too. */
_Noreturn void die_of_signal(int number);
