/* SPDX-License-Identifier: Apache-2.0 */
#include <signal.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "job/lasting-mounts.h"
#include "job/namespace.h"
#include "laminactl.h"

static const int passed_signals[] = { SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGCHLD };

static int become_program(const struct cli *cli)
{
        char *shell = getenv("SHELL"), *words[] = { shell && *shell ? shell : (char *) "/bin/sh", NULL };
        char **program = cli->n_arguments > 0 ? cli->arguments : words;
        int error;

        execvp(program[0], program);
        error = errno;
        fail_errno(error, "cannot run \"%s\"", program[0]);
        return error == ENOENT ? 127 : 126;
}

static int await_program(pid_t program, const sigset_t *signals)
{
        siginfo_t info;
        int status = 0;

        /* What the terminal sends reaches the program by itself. */
        while (waitpid(program, &status, WNOHANG) == 0)
                if (sigwaitinfo(signals, &info) > 0 && info.si_signo != SIGCHLD && info.si_code != SI_KERNEL)
                        kill(program, info.si_signo);

        return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

static int run_program(const struct cli *cli)
{
        sigset_t signals, before;
        pid_t program;

        sigemptyset(&signals);
        for (size_t i = 0; i < ELEMENTSOF(passed_signals); i++)
                sigaddset(&signals, passed_signals[i]);
        sigprocmask(SIG_BLOCK, &signals, &before);
        (void) signal(SIGCHLD, SIG_DFL);

        program = fork();
        if (program == 0) {
                sigprocmask(SIG_SETMASK, &before, NULL);
                _exit(become_program(cli));
        }
        if (program < 0) {
                fail_errno(errno, "cannot start a process");
                return EXIT_OWN_FAILURE;
        }
        return await_program(program, &signals);
}

/* Also those that were unmounted by hand, which the kernel no longer shows. */
static void end_lasting_mounts(struct cli *cli)
{
        struct lamina_info layer = { .struct_size = sizeof(layer) };

        cli->store_options.flags |= LAMINA_STORE_EXISTING | LAMINA_STORE_DIRECT;
        if (lamina_store_open(cli->root, &cli->store_options, &cli->store) < 0)
                return;

        for (uint64_t layers = 0;
             lamina_layer_next(cli->store, LAMINA_LIST_ALL_KEYSPACES | LAMINA_LIST_REMOVED, &layers, &layer) >
             0;)
                lasting_mounts_end(cli->store, layer.id);
}

static int run(struct cli *cli)
{
        int status;

        for (const char *const *name = (const char *const[]){ "bus", "keyspace", "timeout", NULL }; *name;
             name++)
                option_warn_unused(cli, *name, "on the commands inside (give it to each of them)");

        /* An ordinary user is in a user namespace by now. */
        if (enter_private_mounts() != 0)
                return EXIT_OWN_FAILURE;
        if (cli->root && setenv("LAMINA_ROOT", cli->root, 1) < 0) {
                fail_errno(errno, "cannot set the environment");
                return EXIT_OWN_FAILURE;
        }

        status = run_program(cli);
        end_lasting_mounts(cli);
        return status;
}

static const struct example examples[] = {
        { "Look into a layer without being root",
          "laminactl unshare sh -c 'ls -l \"$(laminactl mount web-1)\"'" },
        {},
};

static const struct command command = {
        .name = "unshare",
        .topic = TOPIC_LAYERS,
        .arguments = "[COMMAND...]",
        .summary = "Run a shell, or a command, in which mounts work without root",
        .description =
                "The command runs in a mount namespace of its own. For an ordinary user it also runs in a "
                "user namespace, as root, with the user's subordinate ids, so that files have the owners "
                "that their images give them. Mounts made in it end with it.\n"
                "Without a command, $SHELL runs. Signals and the exit status pass through, as for run.",
        .max_arguments = ARGUMENTS_ANY,
        .runs_program = true,
        .examples = examples,
        .run = run,
};
REGISTER_COMMAND(command)
