/* SPDX-License-Identifier: Apache-2.0 */
/* Docker's credential helpers: `docker-credential-NAME get` reads a registry's name and prints JSON. */
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/wait.h>

#include "base/error.h"
#include "base/io.h"
#include "base/text.h"
#include "image/blob.h"
#include "image/reference.h"
#include "registry/login.h"
#include "registry/secret.h"

#define ANSWER_SIZE_MAX (1 << 20)

/* The name under which `docker login` keeps Docker Hub's credentials. */
#define DOCKER_HUB_KEY "https://index.docker.io/v1/"

/* Returns a pipe's read end that gives `text`, which is short enough to fit, so that no write can block. */
static int pipe_holding(const char *text)
{
        int fds[2], r;

        if (pipe2(fds, O_CLOEXEC) < 0)
                return -errno;

        r = write_all(fds[1], text, strlen(text));
        close(fds[1]);
        if (r < 0)
                close(fds[0]);
        return r < 0 ? r : fds[0];
}

static int spawn(char *program, int input, int output, pid_t *ret)
{
        char *arguments[] = { program, (char[]){ "get" }, NULL };
        posix_spawn_file_actions_t actions;
        posix_spawnattr_t attributes;
        sigset_t none;
        int r;

        sigemptyset(&none);
        posix_spawnattr_init(&attributes);
        posix_spawnattr_setsigmask(&attributes, &none);
        posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);

        posix_spawn_file_actions_init(&actions);
        if (posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO) != 0 ||
            posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO) != 0 ||
            posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0) != 0)
                r = ENOMEM;
        else
                r = posix_spawnp(ret, program, &actions, &attributes, arguments, environ);

        posix_spawn_file_actions_destroy(&actions);
        posix_spawnattr_destroy(&attributes);
        return -r;
}

/* Has no deadline, since a helper may be asking its user for a passphrase, but can be cancelled. */
static int run(const struct login_query *query, char *program, char **ret, size_t *ret_size, int *ret_status)
{
        _cleanup_close_ int question =
                pipe_holding(strcmp(query->registry, DOCKER_HUB) == 0 ? DOCKER_HUB_KEY : query->registry);
        _cleanup_close_ int answer = -EBADF;
        struct fd_source output;
        int fds[2], r;
        pid_t pid = 0;

        if (question < 0 || pipe2(fds, O_CLOEXEC) < 0)
                return error_errno(question < 0 ? question : -errno, "cannot make a pipe for %s", program);

        answer = fds[0];
        r = spawn(program, question, fds[1], &pid);
        close(fds[1]);
        if (r < 0)
                return error_errno(r, "cannot run the credential helper %s", program);

        fd_source_init(&output, answer);
        r = source_read_whole(&output.source, ANSWER_SIZE_MAX, query->observer, ret, ret_size);
        if (r < 0)
                kill(pid, SIGKILL);

        /* In a program that reaps its children itself this fails, and the answer alone decides. */
        (void) TEMP_FAILURE_RETRY(waitpid(pid, ret_status, 0));
        return r < 0 ? error_prefix(r, "cannot read the answer of %s", program) : 0;
}

/* No message quotes the answer, which may hold the secret however malformed it is. */
static int ask(const struct login_query *query, char *program, struct login *login)
{
        _cleanup_json_ json_t *answer = NULL;
        _cleanup_secret_ char *text = NULL;
        const char *username, *secret;
        size_t size = 0;
        int status = 0, r;

        r = run(query, program, &text, &size, &status);
        if (r < 0)
                return r;
        if (text_after(text, "credentials not found"))
                return 0;
        if (status != 0)
                return error_set(-EIO, "the credential helper %s failed (try `echo %s | %s get`)", program,
                                 query->registry, program);

        r = json_parse(text, size, &answer);
        if (r < 0)
                return error_prefix(r, "cannot read the answer of %s", program);

        username = json_member_text(answer, "Username");
        secret = json_member_text(answer, "Secret");
        if (username && strcmp(username, "<token>") == 0)
                return string_replace(&login->identity_token, secret);

        r = string_replace(&login->username, username);
        return r < 0 ? r : string_replace(&login->password, secret);
}

int login_from_helper(const struct login_query *query, const char *name, struct login *login)
{
        _cleanup_free_ char *program = NULL;
        int r;

        if (strchr(name, '/'))
                return error_set(-EINVAL,
                                 "the credential helper \"%s\" is a path (give what follows "
                                 "\"docker-credential-\")",
                                 name);

        r = string_format(&program, "docker-credential-%s", name);
        if (r < 0)
                return r;

        /* A public image should not be out of reach because of a locked keyring. */
        r = ask(query, program, login);
        if (r < 0 && r != -ECANCELED && r != -ENOMEM) {
                observer_warn(query->observer, "%s", lamina_last_error());
                return 0;
        }
        return r;
}
