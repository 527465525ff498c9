/* SPDX-License-Identifier: Apache-2.0 */
/* What only a program sees of checkpoints, forks and rollbacks: handles, ids and flags. */
#include <errno.h>
#include <stdlib.h>

#include "support/layers.h"
#include "support/served.h"

static lamina_layer *make_work(lamina_store *store)
{
        lamina_layer *layer;

        assert_ok(layer_create(store, "work", NULL, 0, &layer));
        layer_write(layer, "note", "first");
        return layer;
}

static void test_a_handle_outlasts_a_rollback(void **state)
{
        lamina_store *store = ((struct served *) *state)->store;
        struct lamina_image_info image = { .struct_size = sizeof(image) };
        lamina_layer *work = make_work(store), *top;
        uint64_t image_id;

        assert_ok(lamina_checkpoint(work, NULL, &top, &image_id));
        assert_ok(lamina_image_stat_id(store, image_id, &image));
        assert_int_equal(image.checkpoint_of, lamina_layer_id(work));
        assert_int_equal(image.layer_id, lamina_layer_id(top));

        layer_write(work, "note", "second");
        assert_ok(lamina_rollback(work, image.digest, NULL));
        assert_layer_has(work, "note", "first");
        assert_int_equal(layer_stat(store, "work").image_id, image_id);

        assert_fails(lamina_rollback(work, NULL, NULL), -EINVAL, "NULL");
        assert_ok(lamina_release(top));
        assert_ok(lamina_release(work));
}

static void test_ephemeral_forks_go_with_their_handles(void **state)
{
        lamina_store *store = ((struct served *) *state)->store;
        const struct lamina_label before[] = { { "dropped", "1" }, { "kept", "2" } };
        const struct lamina_fork_options options = {
                .struct_size = sizeof(options),
                .flags = LAMINA_CREATE_EPHEMERAL,
                .labels = (struct lamina_label[]){ { "dropped", "3" }, { "dropped", NULL } },
                .n_labels = 2,
        };
        const char *const names[] = { "a", "b" };
        lamina_layer *work = make_work(store), *forks[2];
        struct lamina_label *labels;
        size_t n_labels;

        assert_ok(lamina_set_labels(store, lamina_layer_id(work), before, 2, 0));
        assert_fails(lamina_fork(work, names, 0, &options, forks, NULL), -EINVAL, "no name");
        assert_ok(lamina_fork(work, names, 2, &options, forks, NULL));

        assert_ok(lamina_get_labels(store, lamina_layer_id(forks[0]), &labels, &n_labels));
        assert_int_equal(n_labels, 1);
        assert_string_equal(labels[0].key, "kept");
        free(labels);

        for (size_t i = 0; i < 2; i++) {
                assert_int_equal(layer_stat(store, names[i]).id, lamina_layer_id(forks[i]));
                assert_layer_has(forks[i], "note", "first");
                assert_ok(lamina_release(forks[i]));
                assert_false(layer_exists(store, names[i]));
        }
        assert_ok(lamina_release(work));
}

static void test_a_dry_run_refuses_what_a_commit_would(void **state)
{
        lamina_store *store = ((struct served *) *state)->store;
        const struct lamina_commit_options options = { .struct_size = sizeof(options),
                                                       .flags = LAMINA_COMMIT_DRY_RUN,
                                                       .tag = "made" };
        lamina_layer *work = make_work(store), *child;

        assert_ok(lamina_commit(work, &options, NULL, NULL));
        assert_false(layer_exists(store, "made"));
        assert_fails(lamina_commit(work, &options, &child, NULL), -EINVAL, "no result");

        assert_ok(lamina_seal(work, "sealed", NULL));
        assert_ok(layer_create(store, "child", "sealed", 0, &child));
        assert_fails(lamina_commit(child, &options, NULL, NULL), -EINVAL, "no ChainID");
        assert_fails(lamina_checkpoint(child, NULL, NULL, NULL), -EINVAL, "no ChainID");
        assert_ok(lamina_release(child));
        assert_ok(lamina_release(work));
}

int main(void)
{
        const struct CMUnitTest tests[] = {
                both_paths_test(test_a_handle_outlasts_a_rollback),
                both_paths_test(test_ephemeral_forks_go_with_their_handles),
                both_paths_test(test_a_dry_run_refuses_what_a_commit_would),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
