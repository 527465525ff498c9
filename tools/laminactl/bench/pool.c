/* SPDX-License-Identifier: Apache-2.0 */
#include "bench/pool.h"

#include <linux/futex.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "job/processes.h"

struct team {
        _Alignas(64) _Atomic uint64_t next; /* the first name that nobody has taken */
        _Atomic uint32_t round;             /* a futex; raising it publishes `task` */
        struct task task;
};

struct shared {
        struct team teams[TEAMS_MAX];
        _Alignas(64) _Atomic uint32_t n_busy; /* a futex */
        _Atomic uint64_t end_nsec;
        _Alignas(64) atomic_bool failed;
        atomic_bool leaving;
        uint64_t latencies[];
};

struct worker {
        struct pool *pool;
        unsigned team;
        pthread_t thread;
        pid_t pid; /* 0 for a thread, or once it is reaped */
};

struct pool {
        const struct settings *settings;
        lamina_store *store;
        struct shared *shared;
        size_t shared_size;
        struct worker *workers;
        size_t n_started;
};

static void futex_wait(_Atomic uint32_t *word, uint32_t value, const struct timespec *timeout)
{
        syscall(SYS_futex, word, FUTEX_WAIT, value, timeout);
}

static void futex_wake_all(_Atomic uint32_t *word)
{
        syscall(SYS_futex, word, FUTEX_WAKE, INT_MAX);
}

static void report_idle(struct shared *shared)
{
        if (--shared->n_busy == 0)
                futex_wake_all(&shared->n_busy);
}

static void do_task(const struct worker *worker, lamina_store *store)
{
        const struct settings *settings = worker->pool->settings;
        struct shared *shared = worker->pool->shared;
        struct team *team = &shared->teams[worker->team];
        uint64_t *latencies = shared->latencies + worker->team * settings->n_layers;
        uint64_t began = 0, ended, latest, i;

        while (!shared->failed && (i = team->next++) < settings->n_layers) {
                began = now_nsec();
                if (team->task.operation(store, settings, team->task.names[i]) != 0)
                        shared->failed = true;
                latencies[i] = now_nsec() - began;
        }

        /* One that woke too late to find work does not lengthen the phase. */
        if (began == 0)
                return;
        if (lamina_store_drain(store) < 0) {
                fail_library();
                shared->failed = true;
        }

        ended = now_nsec();
        latest = shared->end_nsec;
        while (latest < ended && !atomic_compare_exchange_weak(&shared->end_nsec, &latest, ended))
                continue;
}

static void work(const struct worker *worker, lamina_store *store)
{
        struct shared *shared = worker->pool->shared;
        struct team *team = &shared->teams[worker->team];

        for (uint32_t round = 0;; round++) {
                report_idle(shared);
                while (team->round == round)
                        futex_wait(&team->round, round, NULL);
                if (shared->leaving)
                        return;
                do_task(worker, store);
        }
}

static void *thread_main(void *userdata)
{
        const struct worker *worker = userdata;

        work(worker, worker->pool->store);
        return NULL;
}

static int process_main(const struct worker *worker, pid_t parent)
{
        const struct settings *settings = worker->pool->settings;
        lamina_store *store;

        if (!follow_parent(parent, SIGKILL))
                return EXIT_FAILURE;
        if (lamina_store_open(settings->root, &settings->store_options, &store) < 0)
                return fail_library();
        work(worker, store);
        lamina_store_close(store);
        return 0;
}

/* Returns 0 or an errno. */
static int start_worker(struct worker *worker)
{
        pid_t parent = getpid(), pid;

        if (worker->pool->settings->threads)
                return pthread_create(&worker->thread, NULL, thread_main, worker);

        pid = fork();
        if (pid < 0)
                return errno;
        if (pid == 0)
                _exit(process_main(worker, parent));
        worker->pid = pid;
        return 0;
}

static int reap(struct worker *worker, int flags)
{
        pid_t pid = worker->pid;
        int status = 0;

        if (pid == 0 || TEMP_FAILURE_RETRY(waitpid(pid, &status, flags)) != pid)
                return 0;
        worker->pid = 0;
        return status == 0 ? 0 : fail("worker %d ended with status %d", pid, exit_status_of(status));
}

static int await_idle(struct pool *pool)
{
        static const struct timespec slice = { .tv_nsec = 200000000 };
        struct shared *shared = pool->shared;
        uint32_t n_busy;

        /* A dead worker never reports, so look for one whenever a whole slice has passed. */
        while ((n_busy = shared->n_busy) > 0) {
                errno = 0;
                futex_wait(&shared->n_busy, n_busy, &slice);
                if (errno == ETIMEDOUT)
                        for (size_t i = 0; i < pool->n_started; i++)
                                if (reap(&pool->workers[i], WNOHANG) != 0) {
                                        shared->failed = true;
                                        return EXIT_FAILURE;
                                }
                if (cancel_signal())
                        shared->failed = true;
        }
        return shared->failed ? EXIT_FAILURE : 0;
}

int pool_start(const struct settings *settings, lamina_store *store, unsigned n_teams, struct pool **ret)
{
        size_t size = sizeof(struct shared) + n_teams * settings->n_layers * sizeof(uint64_t);
        struct shared *shared = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
        size_t n = n_teams * settings->n_workers;
        struct pool *pool;

        if (shared == MAP_FAILED)
                return fail_errno(errno, "cannot share memory with the workers");
        *ret = pool = allocate(1, sizeof(*pool));
        *pool = (struct pool){ settings, store, shared, size, allocate(n, sizeof(*pool->workers)), 0 };

        shared->n_busy = (uint32_t) n;
        for (; pool->n_started < n; pool->n_started++) {
                struct worker *worker = &pool->workers[pool->n_started];
                int error;

                *worker = (struct worker){ .pool = pool, .team = pool->n_started / settings->n_workers };
                error = start_worker(worker);
                if (error != 0)
                        return fail_errno(error, "cannot start worker %zu", pool->n_started + 1);
        }
        return await_idle(pool);
}

static void assign(struct team *team, struct task task)
{
        team->task = task;
        team->next = 0;
        team->round++;
}

int pool_run(struct pool *pool, const struct task *tasks, unsigned n_tasks, uint64_t *ret_nsec,
             uint64_t **ret_latencies)
{
        struct shared *shared = pool->shared;
        uint64_t began = now_nsec();

        shared->n_busy = (uint32_t) (n_tasks * pool->settings->n_workers);
        for (unsigned i = 0; i < n_tasks; i++)
                assign(&shared->teams[i], tasks[i]);
        for (unsigned i = 0; i < n_tasks; i++)
                futex_wake_all(&shared->teams[i].round);
        if (await_idle(pool) != 0)
                return EXIT_FAILURE;

        *ret_nsec = shared->end_nsec - began;
        *ret_latencies = shared->latencies;
        return 0;
}

int pool_stop(struct pool *pool)
{
        int r = 0;

        if (!pool)
                return 0;
        pool->shared->leaving = true;
        for (unsigned i = 0; i < TEAMS_MAX; i++) {
                pool->shared->teams[i].round++;
                futex_wake_all(&pool->shared->teams[i].round);
        }
        for (size_t i = 0; i < pool->n_started; i++)
                if (pool->settings->threads)
                        pthread_join(pool->workers[i].thread, NULL);
                else
                        r |= reap(&pool->workers[i], 0);

        munmap(pool->shared, pool->shared_size);
        free(pool->workers);
        free(pool);
        return r;
}
