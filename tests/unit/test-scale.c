/* SPDX-License-Identifier: Apache-2.0 */
/* Work that must not grow with the number of clients or layers. It is counted here, and timed in tools/bench.
 */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "core/store.h"
#include "shm/layout.h"
#include "support/layers.h"
#include "support/stops.h"

#define N_CLIENTS 300

static unsigned n_lease_tests;

/* The library's calls come here. */
int fcntl(int fd, int cmd, ...)
{
        va_list arguments;
        void *argument;

        va_start(arguments, cmd);
        argument = va_arg(arguments, void *);
        va_end(arguments);

        n_lease_tests += cmd == F_OFD_GETLK;
#ifdef SYS_fcntl64
        return (int) syscall(SYS_fcntl64, fd, cmd, argument);
#else
        return (int) syscall(SYS_fcntl, fd, cmd, argument);
#endif
}

static void stop_as_a_crowd(void *userdata, unsigned index)
{
        struct rlimit files;

        (void) index;
        assert_int_equal(getrlimit(RLIMIT_NOFILE, &files), 0);
        files.rlim_cur = files.rlim_max;
        assert_int_equal(setrlimit(RLIMIT_NOFILE, &files), 0);

        for (unsigned i = 0; i < N_CLIENTS; i++)
                scratch_open(userdata);
        (void) raise(SIGSTOP);

        /* Its pid lives on, but its leases do not. */
        execl("/bin/sh", "sh", "-c", "kill -STOP $$", NULL);
}

static void test_a_crowd_is_counted_without_a_walk_of_all_leases_for_each(void **state)
{
        struct scratch *scratch = *state;
        pid_t crowd;

        if (sizeof(void *) < sizeof(uint64_t))
                skip();
        crowd = child_start_stopped(stop_as_a_crowd, scratch);

        n_lease_tests = 0;
        scratch_reopen(scratch);
        assert_int_equal(scratch_status(scratch->store).n_clients, N_CLIENTS + 1);
        assert_in_range(n_lease_tests, 0, 4);

        assert_int_equal(kill(crowd, SIGCONT), 0);
        child_await_stop(crowd);
        assert_int_equal(scratch_status(scratch->store).n_clients, 1);
        assert_true(n_lease_tests >= N_CLIENTS);
        child_kill(crowd);
}

/* A search of all slots would touch the last ones. */
static void miss_without_the_last_slots(void *userdata, unsigned index)
{
        lamina_store *store = scratch_open(userdata);
        struct lamina_info info = { .struct_size = sizeof(info) };
        char *last = (char *) &store->segment->at->slots[segment_n_slots(store->segment) - 1];

        (void) index;
        assert_int_equal(mprotect(last - (uintptr_t) last % getpagesize(), 1, PROT_NONE), 0);
        assert_fails(
                lamina_stat(store, "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef", &info),
                -ENOENT, "no layer or image");
}

static void test_a_whole_digest_without_its_prefix_takes_no_search(void **state)
{
        struct scratch *scratch = *state;
        struct lamina_image_info image = { .struct_size = sizeof(image) };
        struct lamina_info base;

        scratch_import(scratch->store, "base", NULL);
        base = layer_stat(scratch->store, "base");
        assert_ok(lamina_image_stat(scratch->store, "base", &image));
        assert_int_equal(layer_stat(scratch->store, base.chain_id + strlen("sha256:")).id, base.id);
        assert_int_equal(layer_stat(scratch->store, image.digest + strlen("sha256:")).id, base.id);

        child_join(child_start(miss_without_the_last_slots, scratch, 0));
}

int main(void)
{
        const struct CMUnitTest tests[] = {
                scratch_test(test_a_crowd_is_counted_without_a_walk_of_all_leases_for_each),
                scratch_test(test_a_whole_digest_without_its_prefix_takes_no_search),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
