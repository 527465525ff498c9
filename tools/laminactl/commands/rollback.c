/* SPDX-License-Identifier: Apache-2.0 */
#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "job/processes.h"
#include "laminactl.h"

static int roll_back(struct cli *cli)
{
        _cleanup_(lamina_releasep) lamina_layer *layer = NULL;

        if (cli_open_store(cli) != 0)
                return EXIT_FAILURE;
        if (lamina_get(cli->store, cli->arguments[0], &layer) < 0 ||
            lamina_rollback(layer, cli->arguments[1], NULL) < 0)
                return fail_library();
        return 0;
}

/* So that neither a reader of our output nor the end of the terminal's session waits for the deletion. */
static void withdraw(int done_fd)
{
        _cleanup_close_ int null_fd = open("/dev/null", O_RDWR | O_CLOEXEC);

        prctl(PR_SET_PDEATHSIG, 0);
        (void) setsid();
        for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
                (void) dup2(null_fd, fd);
        if (chdir("/") < 0 || write(done_fd, "", 1) < 0)
                return;
}

/*
 * A child does the work, and stays to delete the old files when it closes the store. If it is killed, the
 * next client deletes them.
 */
static int run(struct cli *cli)
{
        const pid_t parent = getpid();
        int done[2], status = 0;
        pid_t child;
        char byte;

        if (option_given(cli, "wait"))
                return roll_back(cli) ?: lamina_store_drain(cli->store) < 0 ? fail_library() : 0;

        signal(SIGCHLD, SIG_DFL);
        child = pipe2(done, O_CLOEXEC) < 0 ? -1 : fork();
        if (child < 0)
                return fail_errno(errno, "cannot start a process");
        if (child == 0) {
                status = follow_parent(parent, SIGKILL) ? roll_back(cli) : EXIT_FAILURE;
                if (status == 0)
                        withdraw(done[1]);
                return status;
        }

        close(done[1]);
        if (TEMP_FAILURE_RETRY(read(done[0], &byte, 1)) == 1)
                return 0;

        if (TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) < 0)
                return fail_errno(errno, "cannot wait for a process");
        if (WIFSIGNALED(status))
                die_of_signal(WTERMSIG(status));
        return exit_status_of(status);
}

static const struct cli_option options[] = {
        { "wait", 0, NULL, "Return only when the dropped files are deleted" },
        {},
};

static const struct example examples[] = {
        { "Undo all that was done since a checkpoint", "laminactl rollback work work:built" },
        {},
};

static const struct command command = {
        .name = "rollback",
        .topic = TOPIC_LAYERS,
        .arguments = "LAYER REF",
        .summary = "Make a writable layer show a checkpoint or an image again",
        .description =
                "Drops all of LAYER's changes, and makes REF its parent, in one durable step. REF is any image or "
                "committed layer. LAYER must not be mounted. Its name, id, labels, size limit, init files and "
                "checkpoints stay. The dropped files are deleted in the background.",
        .min_arguments = 2,
        .max_arguments = 2,
        .options = { options },
        .examples = examples,
        .run = run,
};
REGISTER_COMMAND(command)
