/* SPDX-License-Identifier: Apache-2.0 */
#include "support/workers.h"

#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support/test.h"

#define WORKERS_MAX 1024

struct team {
        pthread_barrier_t start;
        worker_fn function;
        void *userdata;
        _Atomic unsigned next;
};

/* Otherwise cmocka would jump into its runner, and a child would go on to run the remaining tests. */
static void abort_on_failure(void)
{
        static const int caught[] = { SIGFPE, SIGILL, SIGSEGV, SIGBUS, SIGSYS };

        setenv("CMOCKA_TEST_ABORT", "1", 1);
        for (size_t i = 0; i < sizeof(caught) / sizeof(caught[0]); i++)
                (void) signal(caught[i], SIG_DFL);
}

pid_t child_start(worker_fn function, void *userdata, unsigned index)
{
        pid_t pid;

        (void) fflush(NULL);
        pid = fork();
        assert_true(pid >= 0);
        if (pid > 0)
                return pid;

        abort_on_failure();
        function(userdata, index);
        (void) fflush(NULL);
        _exit(0);
}

static int await(pid_t pid, int flags)
{
        int status = 0;

        assert_int_equal(waitpid(pid, &status, flags), pid);
        return status;
}

void child_join(pid_t pid)
{
        assert_int_equal(await(pid, 0), 0);
}

void child_await_stop(pid_t pid)
{
        int status = await(pid, WUNTRACED);

        assert_true(WIFSTOPPED(status));
}

void child_await_killed(pid_t pid)
{
        assert_int_equal(await(pid, 0), SIGKILL);
}

void child_kill(pid_t pid)
{
        assert_int_equal(kill(pid, SIGKILL), 0);
        await(pid, 0);
}

void *shared_memory(size_t size)
{
        void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

        assert_true(memory != MAP_FAILED);
        return memory;
}

static struct team *team_new(unsigned n, worker_fn function, void *userdata)
{
        struct team *team = shared_memory(sizeof(*team));
        pthread_barrierattr_t attributes;

        assert_in_range(n, 1, WORKERS_MAX);
        pthread_barrierattr_init(&attributes);
        pthread_barrierattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
        assert_int_equal(pthread_barrier_init(&team->start, &attributes, n), 0);
        team->function = function;
        team->userdata = userdata;
        return team;
}

static void team_work(void *userdata, unsigned index)
{
        struct team *team = userdata;

        pthread_barrier_wait(&team->start);
        team->function(team->userdata, index);
}

static void *team_thread(void *userdata)
{
        struct team *team = userdata;

        team_work(team, team->next++);
        return NULL;
}

void run_processes(unsigned n, worker_fn function, void *userdata)
{
        struct team *team = team_new(n, function, userdata);
        pid_t pids[WORKERS_MAX];
        unsigned n_failed = 0;

        for (unsigned i = 0; i < n; i++)
                pids[i] = child_start(team_work, team, i);
        for (unsigned i = 0; i < n; i++)
                n_failed += await(pids[i], 0) != 0;

        munmap(team, sizeof(*team));
        assert_int_equal(n_failed, 0);
}

void run_threads(unsigned n, worker_fn function, void *userdata)
{
        struct team *team = team_new(n, function, userdata);
        pthread_t threads[WORKERS_MAX];

        /* cmocka cannot jump out of another thread, so a failure there ends the whole program. */
        setenv("CMOCKA_TEST_ABORT", "1", 1);
        for (unsigned i = 0; i < n; i++)
                assert_int_equal(pthread_create(&threads[i], NULL, team_thread, team), 0);
        for (unsigned i = 0; i < n; i++)
                pthread_join(threads[i], NULL);

        unsetenv("CMOCKA_TEST_ABORT");
        munmap(team, sizeof(*team));
}
