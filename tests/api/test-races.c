/* SPDX-License-Identifier: Apache-2.0 */
/* What must hold when clients race, with the clients as processes and as threads. */
#include <errno.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

#include "support/layers.h"
#include "support/load.h"
#include "support/workers.h"

#define WORKERS 8
#define ROUNDS_MAX 100
#define ROUNDS load_size(ROUNDS_MAX, 32)

struct race {
        const struct scratch *scratch;
        bool threads;
        atomic_uint wins[ROUNDS_MAX];
        atomic_uint successes;
        atomic_bool over;
};

static lamina_store *enter(const struct race *race)
{
        return race->threads ? race->scratch->store : scratch_open(race->scratch);
}

static void leave(const struct race *race, lamina_store *store)
{
        if (!race->threads)
                lamina_store_close(store);
}

static struct race *run_race(const struct scratch *scratch, bool threads, unsigned n, worker_fn function)
{
        struct race *race = shared_memory(sizeof(*race));

        race->scratch = scratch;
        race->threads = threads;
        (threads ? run_threads : run_processes)(n, function, race);
        return race;
}

static const char *name_of(unsigned round, char name[static 32])
{
        snprintf(name, 32, "layer-%u", round);
        return name;
}

#define NAME(round) name_of(round, (char[32]){ 0 })

static void create_all(void *userdata, unsigned index)
{
        struct race *race = userdata;
        lamina_store *store = enter(race);

        (void) index;
        for (unsigned round = 0; round < ROUNDS; round++) {
                int r = lamina_create(store, NAME(round), "base", NULL, NULL);

                if (r == 0)
                        race->wins[round]++;
                else
                        assert_fails(r, -EEXIST, "already exists");
        }
        leave(race, store);
}

static void remove_all(void *userdata, unsigned index)
{
        struct race *race = userdata;
        lamina_store *store = enter(race);

        (void) index;
        for (unsigned round = 0; round < ROUNDS; round++) {
                int r = lamina_remove(store, NAME(round), NULL);

                if (r == 0)
                        race->wins[round]++;
                else
                        assert_fails(r, -ENOENT, "no layer");
        }
        leave(race, store);
}

static void assert_one_win_a_round(const struct race *race)
{
        for (unsigned round = 0; round < ROUNDS; round++)
                assert_int_equal(race->wins[round], 1);
}

static void test_one_creator_and_one_remover_win(void **state)
{
        struct scratch *scratch = *state;

        for (int threads = 0; threads < 2; threads++) {
                scratch_import(scratch->store, "base", NULL);

                assert_one_win_a_round(run_race(scratch, threads, WORKERS, create_all));
                assert_int_equal(scratch_status(scratch->store).n_layers, ROUNDS + 1);

                /* From here only its children keep the base, and the last remover must delete it. */
                assert_ok(lamina_remove(scratch->store, "base", NULL));
                assert_one_win_a_round(run_race(scratch, threads, WORKERS, remove_all));
                assert_store_empty(scratch);
        }
}

/* Worker 0 keeps making an ephemeral layer and letting go of it. Whoever gets it must find its file. */
static void get_against_release(void *userdata, unsigned index)
{
        struct race *race = userdata;
        lamina_store *store = enter(race);
        const struct lamina_init_file file = { "marker", 0100644, "here", 4 };
        const struct lamina_create_options options = {
                .struct_size = sizeof(options),
                .flags = LAMINA_CREATE_EPHEMERAL,
                .init_files = &file,
                .n_init_files = 1,
        };
        lamina_layer *layer;

        for (unsigned made = 0; index == 0 && (made < ROUNDS || race->successes < ROUNDS / 4); sched_yield())
                if (lamina_create(store, "fleeting", NULL, &options, &layer) == 0) {
                        made++;
                        sched_yield();
                        assert_ok(lamina_release(layer));
                }
        if (index == 0)
                race->over = true;

        while (!race->over) {
                int r = lamina_get(store, "fleeting", &layer);
                struct lamina_info info = { .struct_size = sizeof(info) };
                uint64_t id;

                if (r < 0) {
                        assert_fails(r, -ENOENT, "no layer");
                        sched_yield();
                        continue;
                }

                id = lamina_layer_id(layer);
                assert_layer_has(layer, "marker", "here");
                race->successes++;
                assert_ok(lamina_release(layer));

                /* Or the getters would pass one layer among themselves for ever. */
                while (!race->over && lamina_stat_id(store, id, &info) == 0)
                        sched_yield();
        }
        leave(race, store);
}

static void test_get_racing_the_last_release(void **state)
{
        for (int threads = 0; threads < 2; threads++) {
                assert_true(run_race(*state, threads, 3, get_against_release)->successes >= ROUNDS / 4);
                assert_store_empty(*state);
        }
}

/* Worker 0 keeps importing and removing a base. A child that is created must have a working parent. */
static void create_against_remove(void *userdata, unsigned index)
{
        struct race *race = userdata;
        lamina_store *store = enter(race);
        lamina_layer *layer;

        for (unsigned round = 0; index == 0 && (round < 20 || race->successes < 20); round++) {
                scratch_import(store, "base", NULL);
                sched_yield();
                assert_ok(lamina_remove(store, "base", NULL));
        }
        if (index == 0)
                race->over = true;

        for (; !race->over; sched_yield()) {
                int r = layer_create(store, NAME(index), "base", LAMINA_CREATE_EPHEMERAL, &layer);

                if (r < 0) {
                        assert_fails(r, -ENOENT, "unknown parent");
                        continue;
                }
                assert_layer_has(layer, "etc/base", "base");
                race->successes++;
                assert_ok(lamina_release(layer));
        }
        leave(race, store);
}

static void test_create_racing_the_parents_removal(void **state)
{
        for (int threads = 0; threads < 2; threads++) {
                assert_true(run_race(*state, threads, 3, create_against_remove)->successes >= 20);
                assert_store_empty(*state);
        }
}

/* Workers 0 and 1 keep moving a tag. It must never be missing. */
static void create_against_retag(void *userdata, unsigned index)
{
        struct race *race = userdata;
        lamina_store *store = enter(race);
        uint64_t old = layer_stat(store, "old").id, new = layer_stat(store, "new").id;

        for (unsigned round = 0; round < ROUNDS; round++) {
                lamina_layer *layer;
                uint64_t parent;

                if (index < 2) {
                        assert_ok(lamina_tag(store, (round + index) % 2 ? "old" : "new", "current"));
                        continue;
                }

                assert_ok(layer_create(store, NAME(index), "current", LAMINA_CREATE_EPHEMERAL, &layer));
                parent = layer_stat(store, NAME(index)).parent_id;
                assert_true(parent == old || parent == new);
                assert_ok(lamina_release(layer));
                sched_yield();
        }
        leave(race, store);
}

static void test_a_tag_moves_atomically(void **state)
{
        struct scratch *scratch = *state;

        scratch_import(scratch->store, "old", NULL);
        scratch_import(scratch->store, "new", NULL);
        assert_ok(lamina_tag(scratch->store, "old", "current"));

        for (int threads = 0; threads < 2; threads++)
                run_race(scratch, threads, 4, create_against_retag);

        assert_ok(lamina_remove(scratch->store, "current", NULL));
        assert_ok(lamina_remove(scratch->store, "old", NULL));
        assert_ok(lamina_remove(scratch->store, "new", NULL));
        assert_store_empty(scratch);
}

/* Each sets a label of its own, and long ones to a common pair. No update is lost, and no reader sees half.
 */
static void relabel(void *userdata, unsigned index)
{
        struct race *race = userdata;
        lamina_store *store = enter(race);
        uint64_t id = layer_stat(store, "labelled").id;

        for (unsigned round = 0; round < 10; round++) {
                char value[700] = "";
                const struct lamina_label labels[] = { { "a", value },
                                                       { "b", value },
                                                       { NAME(index), "set" } };
                struct lamina_label *found;
                size_t n;

                memset(value, 'a' + (int) index, 1 + (round * 331 + index * 97) % 690);
                assert_ok(lamina_set_labels(store, id, labels, 3, 0));
                assert_ok(lamina_get_labels(store, id, &found, &n));
                assert_string_equal(found[0].value, found[1].value);
                free(found);
        }
        leave(race, store);
}

static void test_labels_change_atomically(void **state)
{
        struct scratch *scratch = *state;

        for (int threads = 0; threads < 2; threads++) {
                struct lamina_label *labels;
                size_t n;

                assert_ok(lamina_create(scratch->store, "labelled", NULL, NULL, NULL));
                run_race(scratch, threads, WORKERS, relabel);

                assert_ok(lamina_get_labels(scratch->store, layer_stat(scratch->store, "labelled").id,
                                            &labels, &n));
                assert_int_equal(n, 2 + WORKERS);
                free(labels);

                assert_ok(lamina_remove(scratch->store, "labelled", NULL));
                assert_store_empty(scratch);
        }
}

static void mount_often(void *userdata, unsigned index)
{
        struct race *race = userdata;
        lamina_store *store = enter(race);
        lamina_layer *layer;

        assert_ok(lamina_get(store, "shared", &layer));
        for (unsigned round = 0; round < 10; round++) {
                layer_write(layer, NAME(index), NAME(round));
                assert_layer_has(layer, NAME(index), NAME(round));
        }
        assert_ok(lamina_release(layer));
        leave(race, store);
}

static void test_mounts_are_counted_across_clients(void **state)
{
        struct scratch *scratch = *state;

        assert_ok(lamina_create(scratch->store, "shared", NULL, NULL, NULL));
        for (int threads = 0; threads < 2; threads++)
                run_race(scratch, threads, WORKERS, mount_often);

        assert_int_equal(count_mounts_under(scratch->root), 0);
        assert_ok(lamina_remove(scratch->store, "shared", NULL));
        assert_store_empty(scratch);
}

static void fill(void *userdata, unsigned index)
{
        struct race *race = userdata;
        lamina_store *store = enter(race);

        for (unsigned i = index; i < 20000; i += 4) {
                assert_ok(layer_create(store, NAME(i), NULL, LAMINA_CREATE_VOLATILE, NULL));
                assert_string_equal(layer_stat(store, NAME(i / 2 / 4 * 4 + index)).keyspace, "");
        }
        leave(race, store);
}

static void test_the_segment_grows_under_its_clients(void **state)
{
        struct scratch *scratch = *state;
        uint64_t size = scratch_status(scratch->store).segment_size;

        run_race(scratch, false, 4, fill);

        assert_int_equal(scratch_status(scratch->store).n_layers, 20000);
        assert_true(scratch_status(scratch->store).segment_size > size);

        /* Whichever of the index's two tables a name is in, and whichever its rival would go to. */
        for (unsigned i = 0; i < 20000; i += 3)
                assert_int_equal(layer_create(scratch->store, NAME(i), NULL, LAMINA_CREATE_VOLATILE, NULL),
                                 -EEXIST);

        for (unsigned i = 0; i < 20000; i++)
                assert_ok(lamina_remove(scratch->store, NAME(i), NULL));
        assert_store_empty(scratch);
}

int main(void)
{
        const struct CMUnitTest tests[] = {
                scratch_test(test_one_creator_and_one_remover_win),
                scratch_test(test_get_racing_the_last_release),
                scratch_test(test_create_racing_the_parents_removal),
                scratch_test(test_a_tag_moves_atomically),
                scratch_test(test_labels_change_atomically),
                scratch_test(test_mounts_are_counted_across_clients),
                scratch_test(test_the_segment_grows_under_its_clients),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
