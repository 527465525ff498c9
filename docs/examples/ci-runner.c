/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Runs one CI job in a layer of its own on IMAGE, lists what it changed, and keeps the result of a job that
 * succeeds as the image TAG. Any number may run at once. If this program is killed, the layer and its mount
 * go without it. The chroot is no sandbox.
 *
 *     cc ci-runner.c $(pkg-config --cflags --libs lamina) -o ci-runner
 *     sudo ./ci-runner IMAGE TAG COMMAND...
 */
#include <err.h>
#include <lamina.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#define EXIT_RUNNER_FAILED 125

static int run_command(int root_fd, char **command)
{
        pid_t pid = fork();
        int status;

        if (pid == 0) {
                if (fchdir(root_fd) == 0 && chroot(".") == 0)
                        execvp(command[0], command);
                warn("cannot run %s", command[0]);
                _exit(127);
        }
        if (pid < 0 || waitpid(pid, &status, 0) < 0)
                err(EXIT_RUNNER_FAILED, "cannot start the job");

        return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

static int print_change(void *userdata, const struct lamina_change *change)
{
        (void) userdata;

        /* The job chose these names, so they might hold a terminal's escapes. */
        printf("%c ", (int) change->kind);
        for (const char *c = change->path; *c; c++)
                putchar(*c >= ' ' && *c <= '~' ? *c : '?');
        return putchar('\n') == EOF;
}

/* Returns the command's exit status, or a negative errno. Closing the store releases what this takes. */
static int run_job(lamina_store *store, const char *image, const char *tag, char **command)
{
        /* Volatile: nothing is flushed. Ephemeral: the layer goes with its handle. */
        const struct lamina_create_options create = {
                .struct_size = sizeof(create),
                .flags = LAMINA_CREATE_VOLATILE | LAMINA_CREATE_EPHEMERAL,
        };
        const struct lamina_commit_options commit = { .struct_size = sizeof(commit), .tag = tag };
        lamina_mountpoint *mountpoint;
        lamina_layer *layer;
        char name[32];
        int r;

        (void) snprintf(name, sizeof(name), "job-%d", getpid());
        r = lamina_create(store, name, image, &create, &layer);
        if (r >= 0)
                r = lamina_mount(layer, NULL, &mountpoint);
        if (r >= 0)
                r = lamina_mountpoint_fd(mountpoint);
        if (r >= 0)
                r = run_command(r, command);
        if (r != 0)
                return r;

        r = lamina_diff(layer, NULL, print_change, NULL);
        return r < 0 ? r : lamina_commit(layer, &commit, NULL, NULL);
}

int main(int argc, char **argv)
{
        lamina_store *store = NULL;
        int r;

        if (argc < 4)
                errx(2, "usage: ci-runner IMAGE TAG COMMAND...");

        r = lamina_store_open(NULL, NULL, &store);
        if (r >= 0)
                r = run_job(store, argv[1], argv[2], argv + 3);
        if (r < 0)
                warnx("%s", lamina_last_error());

        lamina_store_close(store);
        return r < 0 ? EXIT_RUNNER_FAILED : r;
}
