/* SPDX-License-Identifier: Apache-2.0 */
/* A call's answer does not depend on how far another client has got with a removal, or with cleaning up. */
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>

#include "support/layers.h"
#include "support/stops.h"

/* What the children of the current test do. They inherit it. */
static struct {
        const char *point;
        const char *ref;
        uint64_t flags;
        int (*call)(lamina_store *store);
        int expected;
} plan;

static void make_call(void *userdata, unsigned index)
{
        lamina_store *store = scratch_open(userdata);

        /* Opening would clean up, so it comes before the others' turn. */
        (void) index;
        (void) raise(SIGSTOP);
        assert_int_equal(plan.call(store), plan.expected);
        lamina_store_close(store);
}

/* The caller goes as far as it can while the other is stopped. */
static void interleave(struct scratch *scratch, pid_t caller, pid_t other)
{
        assert_int_equal(kill(caller, SIGCONT), 0);
        child_await_waiting(scratch->store, caller);
        child_finish(other);
        child_join(caller);
}

static void stop_in_a_removal(void *userdata, unsigned index)
{
        struct lamina_remove_options options = { .struct_size = sizeof(options), .flags = plan.flags };
        lamina_store *store = scratch_open(userdata);

        (void) index;
        stop_at_point("flush-starting");
        assert_ok(lamina_remove(store, plan.ref, &options));
        lamina_store_close(store);
}

static int get(lamina_store *store)
{
        lamina_layer *layer;

        return lamina_get(store, plan.ref, &layer);
}

static int get_by_id(lamina_store *store)
{
        lamina_layer *layer;

        return lamina_get_id(store, layer_stat(store, plan.ref).id, &layer);
}

static int create_a_child(lamina_store *store)
{
        return layer_create(store, "child", plan.ref, LAMINA_CREATE_VOLATILE, NULL);
}

static void lose_to_a_removal(struct scratch *scratch, const char *ref, int (*call)(lamina_store *store))
{
        pid_t caller;

        plan.ref = ref;
        plan.flags = LAMINA_REMOVE_UNUSED;
        plan.call = call;
        plan.expected = -ENOENT;
        caller = child_start_stopped(make_call, scratch);
        interleave(scratch, caller, child_start_stopped(stop_in_a_removal, scratch));
}

static void test_a_layer_that_is_removed_as_unused_is_not_got(void **state)
{
        struct scratch *scratch = *state;
        lamina_layer *layer;

        needs_crash_points();
        assert_ok(lamina_create(scratch->store, "job", NULL, NULL, NULL));
        lose_to_a_removal(scratch, "job", get);

        assert_ok(lamina_create(scratch->store, "job", NULL, NULL, &layer));
        assert_ok(lamina_seal(layer, "sealed", NULL));
        assert_ok(lamina_release(layer));
        lose_to_a_removal(scratch, "sealed", get_by_id);
        assert_store_empty(scratch);
}

/* The image above it keeps its top layer there to be had. */
static void use_an_image_during_its_removal(struct scratch *scratch, int (*call)(lamina_store *store))
{
        needs_crash_points();
        scratch_import(scratch->store, "base", NULL);
        scratch_import(scratch->store, "app", "base");
        lose_to_a_removal(scratch, "base", call);
}

static void test_an_image_that_is_removed_as_unused_is_not_got(void **state)
{
        use_an_image_during_its_removal(*state, get);
}

static void test_an_image_that_is_removed_as_unused_gets_no_child(void **state)
{
        use_an_image_during_its_removal(*state, create_a_child);
}

static void stop_with_a_mounted_job(void *userdata, unsigned index)
{
        lamina_store *store = scratch_open(userdata);
        lamina_layer *layer;

        (void) index;
        assert_ok(layer_create(store, "job", "base", LAMINA_CREATE_EPHEMERAL, &layer));
        layer_mount(layer, 0);
        (void) raise(SIGSTOP);
}

static void stop_in_cleaning_up(void *userdata, unsigned index)
{
        (void) index;
        stop_at_point(plan.point);
        lamina_store_close(scratch_open(userdata));
}

/* Returns false if the heir finished without reaching the point. */
static bool call_beside_an_heir(struct scratch *scratch, worker_fn stop_before_death)
{
        pid_t caller = child_start_stopped(make_call, scratch), heir;
        int status;

        child_kill(child_start_stopped(stop_before_death, scratch));
        heir = child_start(stop_in_cleaning_up, scratch, 0);
        assert_int_equal(waitpid(heir, &status, WUNTRACED), heir);
        if (WIFSTOPPED(status))
                interleave(scratch, caller, heir);
        else
                child_finish(caller);
        return WIFSTOPPED(status);
}

static void call_at_each_step_of_an_heir(struct scratch *scratch, void (*prepare)(lamina_store *store),
                                         worker_fn stop_before_death, int (*call)(lamina_store *store))
{
        char point[16];
        unsigned step = 0;

        needs_crash_points();
        plan.point = point;
        plan.call = call;
        plan.expected = 0;
        do {
                (void) snprintf(point, sizeof(point), "*:%u", ++step);
                prepare(scratch->store);
        } while (call_beside_an_heir(scratch, stop_before_death));
        assert_in_range(step, 10, 200);
}

static void provide_base(lamina_store *store)
{
        lamina_layer *layer;

        if (layer_exists(store, "base"))
                return;
        assert_ok(lamina_create(store, "unsealed", NULL, NULL, &layer));
        assert_ok(lamina_seal(layer, "base", NULL));
        assert_ok(lamina_release(layer));
}

static int create_the_job_again(lamina_store *store)
{
        return layer_create(store, "job", NULL, LAMINA_CREATE_EPHEMERAL, NULL);
}

static void test_the_name_of_a_dead_clients_layer_is_free(void **state)
{
        call_at_each_step_of_an_heir(*state, provide_base, stop_with_a_mounted_job, create_the_job_again);
}

static int remove_childless(lamina_store *store)
{
        const struct lamina_remove_options options = { .struct_size = sizeof(options),
                                                       .flags = LAMINA_REMOVE_CHILDLESS };

        return lamina_remove(store, "base", &options);
}

static void test_a_dead_clients_layer_is_no_child(void **state)
{
        call_at_each_step_of_an_heir(*state, provide_base, stop_with_a_mounted_job, remove_childless);
}

static int mount_base(lamina_store *store, const char *target, uint64_t flags)
{
        const struct lamina_mount_options options = { .struct_size = sizeof(options),
                                                      .flags = flags,
                                                      .target = target };
        lamina_mountpoint *mountpoint;
        lamina_layer *layer;

        return lamina_get(store, "base", &layer) ?: lamina_mount(layer, &options, &mountpoint);
}

static void stop_with_base_at_the_target(void *userdata, unsigned index)
{
        (void) index;
        assert_ok(mount_base(scratch_open(userdata), plan.ref, 0));
        (void) raise(SIGSTOP);
}

static int mount_with_other_options(lamina_store *store)
{
        return mount_base(store, plan.ref, LAMINA_MOUNT_NOEXEC);
}

static void test_a_dead_clients_mount_is_in_nobodys_way(void **state)
{
        static char target[] = "/tmp/target-XXXXXX";

        plan.ref = mkdtemp(target);
        call_at_each_step_of_an_heir(*state, provide_base, stop_with_base_at_the_target,
                                     mount_with_other_options);
}

int main(void)
{
        const struct CMUnitTest tests[] = {
                scratch_test(test_a_layer_that_is_removed_as_unused_is_not_got),
                scratch_test(test_an_image_that_is_removed_as_unused_is_not_got),
                scratch_test(test_an_image_that_is_removed_as_unused_gets_no_child),
                scratch_test(test_the_name_of_a_dead_clients_layer_is_free),
                scratch_test(test_a_dead_clients_layer_is_no_child),
                scratch_test(test_a_dead_clients_mount_is_in_nobodys_way),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
