/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The service's pool gives each task a thread. A task that gets none shows as a hang.
 *
 * ctest-labels: threads
 * ctest-timeout: 60
 */
#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>

#include "common/cleanup.h"
#include "support/test.h"
#include "thread-pool.h"

#define N_TASKS 8
#define N_BURSTS 100

static struct thread_pool *pool;
static struct task tasks[3 * N_TASKS];
static pthread_barrier_t meeting;
static sem_t met;

/* The linker sends the pool's waits and its new threads through the two wrappers, which keep these. */
static atomic_uint n_started, n_asleep;
static atomic_bool idle_threads_end, threads_are_refused;
static pthread_mutex_t gate = PTHREAD_MUTEX_INITIALIZER; /* holds up the threads that were roused */

struct start {
        void *(*function)(void *);
        void *argument;
};

static void pass_gate(void)
{
        pthread_mutex_lock(&gate);
        pthread_mutex_unlock(&gate);
}

static void *start_behind_gate(void *userdata)
{
        _cleanup_free_ struct start *start = userdata;

        pass_gate();
        return start->function(start->argument);
}

__typeof__(pthread_create) __real_pthread_create, __wrap_pthread_create;
__typeof__(pthread_cond_clockwait) __wrap_pthread_cond_clockwait;

int __wrap_pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*function)(void *),
                          void *argument)
{
        struct start *start;

        if (threads_are_refused)
                return EAGAIN;

        start = malloc(sizeof(*start));
        if (!start)
                abort();
        *start = (struct start){ function, argument };
        n_started++;
        if (__real_pthread_create(thread, attributes, start_behind_gate, start) != 0)
                abort();
        return 0;
}

/* Without the deadline, at which a thread would find a task that it was never woken for. */
int __wrap_pthread_cond_clockwait(pthread_cond_t *condition, pthread_mutex_t *mutex, _unused_ clockid_t clock,
                                  _unused_ const struct timespec *deadline)
{
        if (!idle_threads_end) {
                n_asleep++;
                pthread_cond_wait(condition, mutex);
                n_asleep--;
        }

        pthread_mutex_unlock(mutex);
        pass_gate();
        pthread_mutex_lock(mutex);
        return idle_threads_end ? ETIMEDOUT : 0;
}

static void meet(_unused_ struct task *task)
{
        pthread_barrier_wait(&meeting);
        sem_post(&met);
}

/* Held, all tasks are queued before a thread looks, so the threads must rouse each other. */
static void submit(unsigned n, bool held)
{
        unsigned n_accepted = 0;

        if (held)
                pthread_mutex_lock(&gate);
        for (unsigned i = 0; i < n; i++) {
                tasks[i].run = meet;
                n_accepted += thread_pool_submit(pool, &tasks[i]) == 0;
        }
        if (held)
                pthread_mutex_unlock(&gate);
        assert_int_equal(n_accepted, n);
}

/* No task of a group ends before all of the group have begun. */
static void run_groups(unsigned n_groups, unsigned size, bool held)
{
        assert_int_equal(pthread_barrier_init(&meeting, NULL, size), 0);
        submit(n_groups * size, held);
        for (unsigned i = 0; i < n_groups * size; i++)
                assert_int_equal(sem_wait(&met), 0);
        pthread_barrier_destroy(&meeting);
}

static void await_idle(void)
{
        while (n_asleep < n_started)
                sched_yield();
}

static void test_an_empty_pool_starts_a_thread_for_each_task(_unused_ void **state)
{
        assert_ok(thread_pool_new(2 * N_TASKS, &pool));
        run_groups(1, N_TASKS, true);
        assert_int_equal(n_started, N_TASKS);
}

static void test_idle_threads_are_woken_before_more_are_started(_unused_ void **state)
{
        assert_ok(thread_pool_new(2 * N_TASKS, &pool));
        for (unsigned n = 1; n <= N_TASKS; n++) {
                run_groups(1, n, true);
                await_idle();
                run_groups(1, n, true);
                await_idle();
                assert_int_equal(n_started, n);
        }
}

static void test_tasks_past_the_limit_wait_their_turn(_unused_ void **state)
{
        assert_ok(thread_pool_new(N_TASKS, &pool));
        run_groups(3, N_TASKS, true);
        await_idle();
        run_groups(3, N_TASKS, true);
        assert_int_equal(n_started, N_TASKS);
}

/* Each burst finds the last one's threads on their way to sleep, or to their end. */
static void run_bursts(void)
{
        assert_ok(thread_pool_new(N_TASKS, &pool));
        for (unsigned i = 0; i < N_BURSTS; i++)
                run_groups(1, N_TASKS - i % 5, i % 2 == 0);
}

static void test_bursts(_unused_ void **state)
{
        run_bursts();
        assert_int_equal(n_started, N_TASKS);
}

static void test_bursts_while_threads_end(_unused_ void **state)
{
        idle_threads_end = true;
        run_bursts();
}

static void test_a_refused_thread_does_not_stop_later_ones(_unused_ void **state)
{
        assert_ok(thread_pool_new(N_TASKS, &pool));
        threads_are_refused = true;
        assert_int_equal(thread_pool_submit(pool, &tasks[0]), -EAGAIN);
        threads_are_refused = false;
        run_groups(1, 1, true);

        threads_are_refused = true;
        run_groups(N_TASKS, 1, true);
        assert_int_equal(n_started, 1);

        threads_are_refused = false;
        run_groups(1, N_TASKS, true);
        assert_int_equal(n_started, N_TASKS);
}

static void test_freeing_waits_for_tasks_that_have_no_thread_yet(_unused_ void **state)
{
        int n_met;

        assert_ok(thread_pool_new(N_TASKS, &pool));
        assert_int_equal(pthread_barrier_init(&meeting, NULL, N_TASKS), 0);
        submit(N_TASKS, true);
        thread_pool_free(TAKE_PTR(pool));

        assert_int_equal(sem_getvalue(&met, &n_met), 0);
        assert_int_equal(n_met, N_TASKS);
        pthread_barrier_destroy(&meeting);
}

static int setup(_unused_ void **state)
{
        n_started = 0;
        idle_threads_end = threads_are_refused = false;
        return sem_init(&met, false, 0);
}

static int teardown(_unused_ void **state)
{
        thread_pool_free(TAKE_PTR(pool));
        return sem_destroy(&met);
}

#define pool_test(function) cmocka_unit_test_setup_teardown(function, setup, teardown)

int main(void)
{
        const struct CMUnitTest tests[] = {
                pool_test(test_an_empty_pool_starts_a_thread_for_each_task),
                pool_test(test_idle_threads_are_woken_before_more_are_started),
                pool_test(test_tasks_past_the_limit_wait_their_turn),
                pool_test(test_bursts),
                pool_test(test_bursts_while_threads_end),
                pool_test(test_a_refused_thread_does_not_stop_later_ones),
                pool_test(test_freeing_waits_for_tasks_that_have_no_thread_yet),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
