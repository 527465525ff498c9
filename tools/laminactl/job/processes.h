/* SPDX-License-Identifier: Apache-2.0 */
/* Signals and descendants of a job's front and keeper: see job.h. */
#pragma once

#include <signal.h>
#include <stdbool.h>
#include <sys/wait.h>

struct signal_state {
        sigset_t mask;
        struct sigaction child_action;
};

/* Also makes sure that SIGCHLD is not ignored, which would lose every exit status. */
void signals_save(struct signal_state *ret);
void signals_restore(const struct signal_state *state);

/* Blocks the signals that are passed on, for the *_wait() functions to take; and unblocks them again. */
void signals_hold(void);
void signals_release(const struct signal_state *state);

/* Asks for a signal when the parent dies. False if it has already. */
bool follow_parent(pid_t parent, int number);

/* These pass signals on until the child ends, and return its wait status. */
int front_wait(pid_t keeper);
int keeper_wait(pid_t program, pid_t front); /* kills the program if the front dies */

/* As a shell reports it: 128 plus the number of a fatal signal. */
int exit_status_of(int wait_status);

struct pids {
        pid_t *items;
        size_t n;
};

void pids_free(struct pids *pids);
void list_children(struct pids *ret);

/* Kills and reaps the children not in `spared`, and theirs, which a subreaper inherits. */
void end_descendants(const struct pids *spared);
