/* SPDX-License-Identifier: Apache-2.0 */
#include "job/processes.h"

#include <dirent.h>
#include <sys/prctl.h>

#include "util.h"

/* Marks a signal that the terminal sent to the whole group, so that the program has had it already. */
#define FROM_TERMINAL 0x747479

static sigset_t held_signals(void)
{
        static const int numbers[] = { SIGCHLD, SIGHUP,  SIGINT,  SIGQUIT,  SIGTERM,
                                       SIGUSR1, SIGUSR2, SIGALRM, SIGWINCH, SIGPWR };
        sigset_t set;

        sigemptyset(&set);
        for (size_t i = 0; i < ELEMENTSOF(numbers); i++)
                sigaddset(&set, numbers[i]);
        /* systemd, as a container's first process, takes its orders by these. */
        for (int number = SIGRTMIN; number <= SIGRTMAX; number++)
                sigaddset(&set, number);
        return set;
}

void signals_save(struct signal_state *ret)
{
        sigprocmask(SIG_BLOCK, NULL, &ret->mask);
        sigaction(SIGCHLD, &(struct sigaction){ .sa_handler = SIG_DFL }, &ret->child_action);
}

void signals_restore(const struct signal_state *state)
{
        sigaction(SIGCHLD, &state->child_action, NULL);
        signals_release(state);
}

void signals_hold(void)
{
        sigset_t set = held_signals();

        sigprocmask(SIG_BLOCK, &set, NULL);
}

void signals_release(const struct signal_state *state)
{
        sigprocmask(SIG_SETMASK, &state->mask, NULL);
}

bool follow_parent(pid_t parent, int number)
{
        prctl(PR_SET_PDEATHSIG, number);
        return getppid() == parent;
}

/* Reaps orphans too, so that a long job does not pile them up. */
static bool has_ended(pid_t child, int *ret_status)
{
        pid_t pid;

        while ((pid = waitpid(-1, ret_status, WNOHANG)) > 0)
                if (pid == child)
                        return true;
        return false;
}

int front_wait(pid_t keeper)
{
        sigset_t set = held_signals();
        int status = 0;

        while (!has_ended(keeper, &status)) {
                siginfo_t info;
                int number = sigwaitinfo(&set, &info);

                /* A hang-up also comes from the kernel, but for the session's leader alone. */
                if (number > 0 && number != SIGCHLD) {
                        bool to_group = info.si_code == SI_KERNEL && number != SIGHUP && number != SIGALRM;

                        sigqueue(keeper, number, (union sigval){ .sival_int = to_group ? FROM_TERMINAL : 0 });
                }
        }
        return status;
}

int keeper_wait(pid_t program, pid_t front)
{
        sigset_t set = held_signals();
        int status = 0;

        while (!has_ended(program, &status)) {
                siginfo_t info;
                int number;

                if (getppid() != front)
                        kill(program, SIGKILL);

                number = sigwaitinfo(&set, &info);
                if (number > 0 && number != SIGCHLD &&
                    !(info.si_code == SI_QUEUE && info.si_value.sival_int == FROM_TERMINAL))
                        kill(program, number);
        }
        return status;
}

int exit_status_of(int wait_status)
{
        return WIFSIGNALED(wait_status) ? 128 + WTERMSIG(wait_status) : WEXITSTATUS(wait_status);
}

void pids_free(struct pids *pids)
{
        free(pids->items);
}

static bool has_child(idtype_t type, pid_t pid)
{
        siginfo_t info;

        return waitid(type, (id_t) pid, &info, WEXITED | WNOHANG | WNOWAIT) == 0;
}

/* The kernel confirms each one, so even another PID namespace's /proc cannot name a stranger. */
void list_children(struct pids *ret)
{
        DIR *processes = has_child(P_ALL, 0) ? opendir("/proc") : NULL;
        struct dirent *entry;

        if (!processes)
                return;
        while ((entry = readdir(processes))) {
                pid_t pid = (pid_t) strtol(entry->d_name, NULL, 10);

                if (pid > 0 && has_child(P_PID, pid))
                        *ARRAY_APPEND(ret->items, ret->n) = pid;
        }
        closedir(processes);
}

static bool contains(const struct pids *pids, pid_t pid)
{
        for (size_t i = 0; i < pids->n; i++)
                if (pids->items[i] == pid)
                        return true;
        return false;
}

void end_descendants(const struct pids *spared)
{
        size_t n_killed;

        do {
                _cleanup_(pids_free) struct pids children = {};

                list_children(&children);
                n_killed = 0;
                for (size_t i = 0; i < children.n; i++)
                        if (!contains(spared, children.items[i]) && kill(children.items[i], SIGKILL) == 0)
                                n_killed++;

                /* Any child: the first process of a PID namespace cannot end before the others are reaped. */
                if (n_killed > 0 && wait(NULL) > 0)
                        while (waitpid(-1, NULL, WNOHANG) > 0)
                                continue;
        } while (n_killed > 0);
}
