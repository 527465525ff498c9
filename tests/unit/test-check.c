/* SPDX-License-Identifier: Apache-2.0 */
/* A check finds faults in the segment, and none beside clients that work. */
#include <stdio.h>

#include "core/entry.h"
#include "shm/blob.h"
#include "shm/link.h"
#include "support/scratch.h"
#include "support/workers.h"

#define N_WORKERS 3
#define N_CHECKS 150

static void note_finding(void *text, const struct lamina_finding *finding)
{
        (void) snprintf(text, ERROR_SIZE, "%s: %s: %s", finding->type, finding->subject, finding->message);
}

static void expect(lamina_store *store, uint64_t flags, const char *problem)
{
        char text[ERROR_SIZE] = "";
        const struct lamina_check_options options = { sizeof(options), flags, note_finding, NULL, text };
        struct lamina_check_result result = { .struct_size = sizeof(result) };

        assert_ok(lamina_check(store, &options, &result));
        if (result.n_problems != (problem != NULL) || !strstr(text, problem ?: ""))
                test_fail("found \"%s\", not \"%s\"", text, problem ?: "");
        assert_int_equal(result.n_repaired, flags & LAMINA_CHECK_REPAIR ? result.n_problems : 0);
}

static void expect_mended(lamina_store *store, const char *problem)
{
        expect(store, 0, problem);
        expect(store, LAMINA_CHECK_REPAIR, problem);
        expect(store, 0, NULL);
}

static slot_id id_of(lamina_store *store, const char *ref)
{
        struct lamina_info info = { .struct_size = sizeof(info) };

        assert_ok(lamina_stat(store, ref, &info));
        return info.id;
}

static void test_faults_in_the_segment(void **state)
{
        lamina_store *store = ((struct scratch *) *state)->store;
        struct segment *segment = store->segment;
        slot_id job;
        hold_t *hold;

        scratch_import(store, "base", NULL);
        scratch_import(store, "other", NULL);
        assert_ok(lamina_create(store, "job", "base", NULL, NULL));
        job = id_of(store, "job");

        assert_ok(cell_claim(segment, slot_id_index(job)));
        expect_mended(store, "job: its slot has stray cells");

        assert_ok(cell_claim(segment, 99));
        expect_mended(store, "slot 99: its slot has stray cells");

        link_drop(segment, job, LINK_PARENT);
        expect_mended(store, "job: it does not keep");

        link_restore(segment, job, LINK_SOURCE, id_of(store, "other"));
        expect_mended(store, "which its record does not name");

        assert_ok(hold_add(segment, job, 77, HOLD_VISIBLE, &hold));
        expect_mended(store, "held by a client that does not exist");

        assert_ok(hold_add(segment, job, HOLDER_SLOT | 99, HOLD_VISIBLE, &hold));
        expect_mended(store, "held by a mount that does not exist");

        assert_ok(slot_unname(segment, job));
        expect(store, 0, "its name does not lead to it");
}

struct race {
        const struct scratch *scratch;
        atomic_bool *done;
};

static void work_once(lamina_store *store, const char *tag, const char *name, unsigned round)
{
        char large[1000] = "";
        const struct lamina_label label = { "note", memset(large, 'a' + round % 26, sizeof(large) - 1) };
        const struct lamina_create_options options = { .struct_size = sizeof(options),
                                                       .flags = round % 2 ? LAMINA_CREATE_VOLATILE : 0 };
        lamina_mountpoint *mountpoint;
        lamina_layer *layer;

        scratch_import(store, tag, "base");
        assert_ok(lamina_create(store, name, tag, &options, &layer));
        assert_ok(lamina_set_labels(store, lamina_layer_id(layer), &label, 1, 0));
        assert_ok(lamina_mount(layer, NULL, &mountpoint));
        assert_ok(lamina_unmount(mountpoint, 0));
        assert_ok(lamina_remove(store, name, NULL));
        assert_ok(lamina_remove(store, tag, NULL));
        assert_ok(lamina_release(layer));
}

static void work_or_check(void *userdata, unsigned index)
{
        const struct race *race = userdata;
        lamina_store *store = scratch_open(race->scratch);
        char tag[32], name[32];

        (void) snprintf(tag, sizeof(tag), "image-%u", index);
        (void) snprintf(name, sizeof(name), "job-%u", index);

        for (unsigned round = 0; index < N_WORKERS && !*race->done; round++)
                work_once(store, tag, name, round);

        for (unsigned i = 0; index == N_WORKERS && (i < N_CHECKS || scratch_status(store).creates < 100); i++)
                expect(store, i % 4, NULL);

        *race->done = true;
        lamina_store_close(store);
}

static void test_nothing_false_beside_working_clients(void **state)
{
        struct race race = { *state, shared_memory(sizeof(atomic_bool)) };

        scratch_import(race.scratch->store, "base", NULL);
        run_processes(N_WORKERS + 1, work_or_check, &race);
}

int main(void)
{
        const struct CMUnitTest tests[] = {
                scratch_test(test_faults_in_the_segment),
                scratch_test(test_nothing_false_beside_working_clients),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
