/* SPDX-License-Identifier: Apache-2.0 */
/* A streamer that was killed must not hold up the next one. */
#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

#include "content/arriving-files.h"
#include "support/stops.h"

static int claims_fd;

static void claim_and_stop(void *userdata, unsigned index)
{
        const struct arriving_files files = { .store = scratch_open(userdata), .claims_fd = claims_fd };

        (void) index;
        arriving_claim(&files, 1);
        (void) raise(SIGSTOP);
}

static void test_a_claim_ends_with_its_process(void **state)
{
        struct scratch *scratch = *state;
        const struct arriving_files files = { .store = scratch->store,
                                              .claims_fd = memfd_create("claims", MFD_CLOEXEC) };

        claims_fd = files.claims_fd;
        child_kill(child_start_stopped(claim_and_stop, scratch));
        assert_false(arriving_is_claimed(&files, 1));

        arriving_claim(&files, 1);
        assert_true(arriving_is_claimed(&files, 1));
        assert_false(arriving_is_claimed(&files, 2));
        close(claims_fd);
}

int main(void)
{
        const struct CMUnitTest tests[] = { scratch_test(test_a_claim_ends_with_its_process) };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
