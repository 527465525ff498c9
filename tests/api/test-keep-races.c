/* SPDX-License-Identifier: Apache-2.0 */
/* An image that is given a tag and lamina.keep in one call stays, wherever that call is stopped or killed. */
#include <errno.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support/stops.h"
#include "support/tar.h"

#define IMPATIENCE_USEC 10000

static const struct lamina_label keep = { "lamina.keep", "yes" };
static int archive_fd;

static void import_kept(lamina_store *store, const char *text, const char *tag)
{
        const struct lamina_import_options options = {
                .struct_size = sizeof(options), .tag = tag, .labels = &keep, .n_labels = 1
        };
        const int fd = tar_begin();

        tar_add_file(fd, "file", text);
        tar_end(fd);
        assert_ok(lamina_import(store, fd, &options, NULL));
        close(fd);
}

static void import_ours(lamina_store *store)
{
        import_kept(store, "new", "ours");
}

static void move_ours(lamina_store *store)
{
        assert_ok(lamina_tag(store, "plain", "ours"));
}

static void load_ours(lamina_store *store)
{
        const struct lamina_load_options options = {
                .struct_size = sizeof(options), .tag = "ours", .labels = &keep, .n_labels = 1
        };

        assert_int_equal(lseek(archive_fd, 0, SEEK_SET), 0);
        assert_ok(lamina_load(store, archive_fd, &options));
}

struct call {
        struct scratch *scratch;
        void (*act)(lamina_store *store);
        const char *point;
};

static void act_until_stopped(void *userdata, unsigned n)
{
        const struct call *call = userdata;
        lamina_store *store = scratch_open(call->scratch);
        char point[32];

        (void) snprintf(point, sizeof(point), "%s:%u", call->point, n);
        stop_at_point(point);
        call->act(store);
        lamina_store_close(store);
}

/* Returns 0 once the call passes the point fewer than `n` times. */
static pid_t stop_at_step(struct scratch *scratch, void (*act)(lamina_store *store), const char *point,
                          unsigned n)
{
        const pid_t pid = child_start(act_until_stopped, &(struct call){ scratch, act, point }, n);
        int status = 0;

        assert_int_equal(waitpid(pid, &status, WUNTRACED), pid);
        assert_true(WIFSTOPPED(status) || status == 0);
        return WIFSTOPPED(status) ? pid : 0;
}

static bool exists(lamina_store *store, const char *ref)
{
        return lamina_stat(store, ref, &(struct lamina_info){ .struct_size = sizeof(struct lamina_info) }) >=
               0;
}

static void remove_if_there(lamina_store *store, const char *ref)
{
        if (exists(store, ref))
                assert_ok(lamina_remove(store, ref, NULL));
}

/* Also clears the way for the next round. */
static void assert_ours_outlasts_a_prune(lamina_store *store)
{
        const struct lamina_prune_options all = { .struct_size = sizeof(all),
                                                  .flags = LAMINA_PRUNE_KEEP_BYTES };

        assert_ok(lamina_prune(store, &all, NULL));
        assert_ok(lamina_remove(store, "ours", NULL));
}

static void test_a_killed_import_leaves_no_tag_without_it(void **state)
{
        struct scratch *scratch = *state;
        unsigned n_tagged = 0;
        pid_t pid;

        needs_crash_points();
        for (unsigned n = 1; (pid = stop_at_step(scratch, import_ours, "record-written", n)); n++) {
                child_kill(pid);
                assert_ok(lamina_store_reap(scratch->store));
                if (exists(scratch->store, "ours")) {
                        assert_ours_outlasts_a_prune(scratch->store);
                        n_tagged++;
                }
        }
        assert_true(n_tagged > 0);
}

static void remove_theirs_at_each_step(struct scratch *scratch, void (*act)(lamina_store *store))
{
        lamina_store *impatient;
        pid_t pid = -1;

        needs_crash_points();
        impatient = scratch_open_impatient(scratch, IMPATIENCE_USEC);

        for (unsigned n = 1; pid != 0; n++) {
                import_kept(scratch->store, "new", "theirs");
                if (act == move_ours) {
                        assert_ok(lamina_tag(scratch->store, "theirs", "plain"));
                        import_kept(scratch->store, "old", "ours");
                }

                pid = stop_at_step(scratch, act, "record-written", n);
                if (pid != 0) {
                        const int r = lamina_remove(impatient, "theirs", NULL);

                        assert_true(r >= 0 || r == -ETIMEDOUT);
                        child_finish(pid);
                }
                assert_ours_outlasts_a_prune(scratch->store);
                remove_if_there(scratch->store, "theirs");
        }
        lamina_store_close(impatient);
}

static void test_removing_another_tag_does_not_take_it_from_a_new_one(void **state)
{
        remove_theirs_at_each_step(*state, import_ours);
}

static void test_removing_another_tag_does_not_take_it_from_a_moving_one(void **state)
{
        remove_theirs_at_each_step(*state, move_ours);
}

static void test_a_call_succeeds_if_its_tag_is_removed_at_once(void **state)
{
        static void (*const acts[])(lamina_store * store) = { import_ours, load_ours };
        struct scratch *scratch = *state;
        lamina_store *impatient;

        needs_crash_points();
        impatient = scratch_open_impatient(scratch, IMPATIENCE_USEC);
        import_kept(scratch->store, "new", "theirs");
        archive_fd = tar_begin();
        assert_ok(lamina_save(scratch->store, (const char *[]){ "theirs", NULL }, archive_fd, NULL));

        for (size_t i = 0; i < 2; i++) {
                unsigned n_removed = 0;
                pid_t pid;

                for (unsigned n = 1; (pid = stop_at_step(scratch, acts[i], "slot-let-go", n)); n++) {
                        n_removed += exists(impatient, "ours") && lamina_remove(impatient, "ours", NULL) >= 0;
                        child_finish(pid);
                        remove_if_there(scratch->store, "ours");
                }
                assert_true(n_removed > 0);
                remove_if_there(scratch->store, "ours");
        }
        lamina_store_close(impatient);
        close(archive_fd);
}

int main(void)
{
        const struct CMUnitTest tests[] = {
                scratch_test(test_a_killed_import_leaves_no_tag_without_it),
                scratch_test(test_removing_another_tag_does_not_take_it_from_a_new_one),
                scratch_test(test_removing_another_tag_does_not_take_it_from_a_moving_one),
                scratch_test(test_a_call_succeeds_if_its_tag_is_removed_at_once),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
