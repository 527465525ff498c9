/* SPDX-License-Identifier: Apache-2.0 */
/* A taste of the long mode, and that it notices each kind of loss and leak. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "rig/remote-images.h"
#include "rig/series.h"
#include "rig/trial.h"
#include "support/workers.h"

static struct series_totals *totals;

static void run(void *userdata, unsigned log_fd)
{
        require_system(dup2((int) log_fd, STDERR_FILENO));
        series_run(userdata);
}

static void test_both_forms(void **state)
{
        (void) state;
        child_join(child_start(run, &(struct series){ 1, NULL, "ext4", 60, 3, totals, NULL }, STDERR_FILENO));
        child_join(child_start(run, &(struct series){ 2, "directory", "ext4", 30, 2, totals, NULL },
                               STDERR_FILENO));
        assert_int_equal(totals->n_kills, 90);
        assert_int_equal(totals->n_cuts, 5);
}

static void get_a_layer(struct image_workload *workload, lamina_store *store, lamina_layer **ret)
{
        while (lamina_get(store, "work-0-0", ret) < 0)
                image_workload_step(workload, store, 0, NULL);
}

static void lose_layer(struct image_workload *workload, lamina_store *store)
{
        lamina_layer *layer;

        get_a_layer(workload, store, &layer);
        require_ok(lamina_release(layer));
        require_ok(remove_ref(store, "work-0-0", 0));
}

static void change_file(struct image_workload *workload, lamina_store *store)
{
        lamina_layer *layer;
        file_set files;

        get_a_layer(workload, store, &layer);
        require_ok(file_set_of(layer, &files));
        file_set_change(layer, 0, !(files & 1));
        require_ok(lamina_release(layer));
}

static void garble_file(struct image_workload *workload, lamina_store *store)
{
        lamina_layer *layer;

        get_a_layer(workload, store, &layer);
        require_ok(lamina_release(layer));
        require_ok(write_file(store, "work-0-0", "file-4"));
}

static void leak_import(struct image_workload *workload, lamina_store *store)
{
        (void) workload;
        file_set_import(store, 0x800, NULL, NULL);
}

static void leak_layer(struct image_workload *workload, lamina_store *store)
{
        (void) workload;
        require_ok(create_with(store, "stray", NULL, 0));
}

static void assert_noticed(void (*tamper)(struct image_workload *workload, lamina_store *store),
                           const char *expected)
{
        assert_complains(run, &(struct series){ 1, "directory", "ext4", 0, 0, totals, tamper }, expected);
}

static void test_it_can_fail(void **state)
{
        (void) state;
        assert_noticed(lose_layer, "work-0-0 has kind 0");
        assert_noticed(change_file, "acknowledged were");
        assert_noticed(garble_file, "file-4 is not whole");
        assert_noticed(leak_import, "nothing needs the layer");
        assert_noticed(leak_layer, "1 layers that nobody made");
}

int main(void)
{
        const struct CMUnitTest tests[] = { cmocka_unit_test(test_both_forms),
                                            cmocka_unit_test(test_it_can_fail) };
        const pid_t registry = remote_images_serve();
        int n_failed;

        totals = shared_memory(sizeof(*totals));
        n_failed = cmocka_run_group_tests(tests, NULL, NULL);
        child_kill(registry);
        return n_failed;
}
