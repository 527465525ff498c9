/* SPDX-License-Identifier: Apache-2.0 */
/* Clients killed at their worst moments, and a segment that is lost. */
#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/inotify.h>

#include "core/entry.h"
#include "shm/inspect.h"
#include "shm/slot-word.h"
#include "support/layers.h"
#include "support/stops.h"

static void assert_nothing_left(const struct scratch *scratch)
{
        assert_store_empty(scratch);
        assert_int_equal(inspect_n_cells(scratch->store->segment), 0);
        assert_int_equal(scratch_status(scratch->store).n_clients, 1);
}

static void stop_with_slot_lock(void *userdata, unsigned index)
{
        lamina_store *store = scratch_open(userdata);

        (void) index;
        assert_ok(slot_lock(store->segment, layer_stat(store, "base").id, USEC_PER_SEC));
        raise(SIGSTOP);
}

static void test_killed_holding_a_slot_lock(void **state)
{
        const struct lamina_store_options impatient = { .struct_size = sizeof(impatient),
                                                        .timeout_usec = 50000 };
        struct scratch *scratch = *state;
        lamina_store *store;
        lamina_layer *layer;
        char holder[32];
        pid_t pid;

        scratch_import(scratch->store, "base", NULL);
        pid = child_start_stopped(stop_with_slot_lock, scratch);
        snprintf(holder, sizeof(holder), "pid %d ", pid);

        /* Lookups and children do not need the lock. A handle does, and its wait names the holder. */
        assert_ok(lamina_store_open(scratch->root, &impatient, &store));
        assert_ok(lamina_create(store, "child", "base", NULL, NULL));
        assert_ok(lamina_remove(store, "child", NULL));
        assert_fails(lamina_get(store, "base", &layer), -ETIMEDOUT, holder);
        lamina_store_close(store);

        child_kill(pid);
        assert_ok(lamina_get(scratch->store, "base", &layer));
        assert_ok(lamina_release(layer));
        assert_ok(lamina_remove(scratch->store, "base", NULL));
        assert_nothing_left(scratch);
}

static void stop_with_handles_and_mount(void *userdata, unsigned index)
{
        lamina_store *store = scratch_open(userdata);
        lamina_layer *layer;

        (void) index;
        for (unsigned i = 0; i < 100; i++)
                assert_ok(lamina_get(store, "base", &layer));
        assert_ok(layer_create(store, "job", "base", LAMINA_CREATE_EPHEMERAL, &layer));
        layer_mount(layer, 0);
        raise(SIGSTOP);
}

static void test_killed_holding_handles_and_a_mount(void **state)
{
        struct scratch *scratch = *state;
        pid_t pid;

        scratch_import(scratch->store, "base", NULL);
        pid = child_start_stopped(stop_with_handles_and_mount, scratch);

        assert_int_equal(layer_stat(scratch->store, "base").n_handles, 100);
        assert_ok(lamina_remove(scratch->store, "base", NULL));
        assert_int_equal(scratch_status(scratch->store).n_layers, 2);
        assert_fails(lamina_create(scratch->store, "job", NULL, NULL, NULL), -EEXIST, "already exists");
        child_kill(pid);

        /* Whoever meets its leftovers cleans up, unasked. */
        assert_ok(layer_create(scratch->store, "job", NULL, LAMINA_CREATE_EPHEMERAL, NULL));
        assert_nothing_left(scratch);
}

static void stop_with_half_made_layer(void *userdata, unsigned index)
{
        lamina_store *store = scratch_open(userdata);
        struct record record = { .space = SPACE_NAME, .name = "half", .kind = LAMINA_KIND_ACTIVE };
        slot_id id;

        (void) index;
        record.parent = layer_stat(store, "base").id;
        assert_ok(entry_reserve(store, OPERATION_CREATE, &id));
        assert_ok(entry_link(store, id, LINK_PARENT, record.parent, false));
        assert_ok(entry_name(store, id, &record, RECORD_LAYER | SLOT_PINNED | SLOT_LEAF, NULL));
        assert_ok(entry_save(store, id));
        raise(SIGSTOP);
}

static void lose_segment(struct scratch *scratch)
{
        struct lamina_status status = scratch_status(scratch->store);

        lamina_store_close(scratch->store);
        assert_int_equal(unlink(status.segment), 0);
        scratch->store = scratch_open(scratch);
}

static void test_killed_with_a_half_made_layer(void **state)
{
        struct scratch *scratch = *state;
        pid_t pid;

        scratch_import(scratch->store, "base", NULL);
        pid = child_start_stopped(stop_with_half_made_layer, scratch);

        assert_false(layer_exists(scratch->store, "half"));
        assert_fails(lamina_create(scratch->store, "half", NULL, NULL, NULL), -EEXIST, "already exists");
        assert_ok(lamina_remove(scratch->store, "base", NULL));
        child_kill(pid);
        assert_nothing_left(scratch);

        lose_segment(scratch);
        assert_nothing_left(scratch);
}

static void import_stalled_pipe(void *userdata, unsigned index)
{
        lamina_store *store = scratch_open(userdata);
        int fds[2];

        (void) index;
        assert_int_equal(pipe(fds), 0);
        lamina_import(store, fds[0], NULL, NULL);
}

static void test_killed_in_an_import(void **state)
{
        struct scratch *scratch = *state;
        pid_t pid = child_start(import_stalled_pipe, scratch, 0);

        while (count_files(scratch->root, "layers") == 0)
                usleep(1000);
        child_kill(pid);
        assert_nothing_left(scratch);
}

/* Everything that the store says of its layers and tags, but for the times of last use. */
static char *describe_all(lamina_store *store)
{
        struct lamina_info info = { .struct_size = sizeof(info) };
        char *text, **tags;
        size_t size, n;
        FILE *stream = open_memstream(&text, &size);

        for (uint64_t cursor = 0; lamina_layer_next(store, LAMINA_LIST_REMOVED, &cursor, &info) > 0;) {
                struct lamina_label *labels;

                fprintf(stream, "%s %s %ju %ju %ju %ju %ju %u %u\n", info.name, info.diff_id,
                        (uintmax_t) info.id, (uintmax_t) info.parent_id, (uintmax_t) info.flags,
                        (uintmax_t) info.size, (uintmax_t) info.created_usec, info.kind, info.n_mounts);

                assert_ok(lamina_get_labels(store, info.id, &labels, &n));
                for (size_t i = 0; i < n; i++)
                        fprintf(stream, " %s=%s\n", labels[i].key, labels[i].value);
                free(labels);

                assert_ok(lamina_get_tags(store, info.id, &tags));
                for (char **tag = tags; *tag; tag++)
                        fprintf(stream, " tag %s\n", *tag);
                free(tags);
        }

        fclose(stream);
        return text;
}

static void test_a_lost_segment_is_rebuilt(void **state)
{
        struct scratch *scratch = *state;
        char big[5000] = "", *before, *after;
        const struct lamina_label labels[] = { { "owner", "ci" },
                                               { "big", memset(big, 'x', sizeof(big) - 1) } };
        lamina_store *store = scratch->store;
        lamina_layer *layer;
        uint64_t removed;

        scratch_import(store, "base", NULL);
        scratch_import(store, "top", "base");
        assert_ok(lamina_tag(store, "base", "moved"));
        assert_ok(lamina_tag(store, "top", "moved"));
        assert_ok(layer_create(store, "volatile", "base", LAMINA_CREATE_VOLATILE, NULL));
        assert_ok(lamina_create(store, "removed", NULL, NULL, NULL));
        removed = layer_stat(store, "removed").id;
        assert_ok(lamina_remove(store, "removed", NULL));

        assert_ok(lamina_create(store, "job", "top", NULL, &layer));
        assert_ok(lamina_set_labels(store, lamina_layer_id(layer), labels, 2, 0));
        assert_ok(lamina_set_labels(store, layer_stat(store, "base").id, labels, 1, 0));
        layer_write(layer, "file", "kept");
        assert_ok(lamina_unmount(layer_mount(layer, 0), LAMINA_UNMOUNT_KEEP));

        before = describe_all(store);
        lose_segment(scratch);
        store = scratch->store;
        after = describe_all(store);
        assert_non_null(strstr(before, " tag moved\n tag top\n"));
        assert_string_equal(before, after);
        free(before);
        free(after);

        assert_ok(lamina_get(store, "job", &layer));
        assert_layer_has(layer, "file", "kept");
        assert_fails(lamina_remove(store, "job", NULL), -EBUSY, "mounted");
        assert_ok(lamina_unmount_lasting(store, lamina_layer_id(layer), NULL, 0));
        assert_ok(lamina_release(layer));

        assert_ok(lamina_create(store, "removed", NULL, NULL, NULL));
        assert_true(layer_stat(store, "removed").id > removed);

        for (const char *const *name =
                     (const char *[]){ "base", "top", "moved", "volatile", "removed", "job", NULL };
             *name; name++)
                assert_ok(lamina_remove(store, *name, NULL));
        assert_nothing_left(scratch);
}

static uint64_t bytes_read_so_far(void)
{
        char text[256] = "";
        int fd = open("/proc/self/io", O_RDONLY | O_CLOEXEC);

        if (fd < 0)
                skip();
        assert_true(read(fd, text, sizeof(text) - 1) > 0);
        close(fd);
        return strtoull(text + strlen("rchar:"), NULL, 10);
}

static void test_attaching_reads_nothing_of_any_layer(void **state)
{
        struct scratch *scratch = *state;
        int watch = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
        _Alignas(struct inotify_event) char events[4096];
        char path[PATH_MAX];
        uint64_t before;
        ssize_t size;

        scratch_import(scratch->store, "base", NULL);
        for (unsigned i = 0; i < 1000; i++) {
                snprintf(path, sizeof(path), "layer-%u", i);
                assert_ok(layer_create(scratch->store, path, "base", LAMINA_CREATE_VOLATILE, NULL));
        }
        snprintf(path, sizeof(path), "%s/layers", scratch->root);
        assert_true(inotify_add_watch(watch, path, IN_OPEN | IN_ACCESS) >= 0);

        before = bytes_read_so_far();
        scratch_reopen(scratch);
        assert_true(layer_exists(scratch->store, "layer-999"));
        assert_in_range(bytes_read_so_far() - before, 1, 4096);

        /* The directory itself is opened, and neither listed nor entered. */
        size = read(watch, events, sizeof(events));
        assert_int_equal(size, sizeof(struct inotify_event));
        assert_int_equal(((struct inotify_event *) events)->mask, IN_OPEN | IN_ISDIR);
        close(watch);
}

static void stay_as_guest(void *userdata, unsigned index)
{
        lamina_store *store = scratch_open(userdata);

        assert_ok(lamina_create(store, "from-guest", NULL, NULL, NULL));
        assert_int_equal(write((int) index, "", 1), 1);

        while (!layer_exists(store, "from-host"))
                usleep(1000);
        assert_fails(lamina_create(store, "late", NULL, NULL, NULL), -EXDEV, "PID namespace");
        lamina_store_close(store);

        assert_fails(lamina_store_open(((struct scratch *) userdata)->root, NULL, &store), -EXDEV,
                     "PID namespace");
}

static void enter_pid_namespace(void *userdata, unsigned index)
{
        assert_int_equal(unshare(CLONE_NEWPID), 0);
        child_join(child_start(stay_as_guest, userdata, index));
}

static void test_a_guest_that_opens_first_does_not_lock_out_the_host(void **state)
{
        struct scratch *scratch = *state;
        char link[64] = "", byte;
        int ready[2];
        pid_t guest;

        assert_true(readlink("/proc/self/ns/pid", link, sizeof(link) - 1) > 0);
        if (strcmp(link, "pid:[4026531836]") != 0)
                skip();

        lamina_store_close(TAKE_PTR(scratch->store));
        assert_ok(lamina_store_destroy(scratch->root));

        assert_int_equal(pipe(ready), 0);
        guest = child_start(enter_pid_namespace, scratch, ready[1]);
        close(ready[1]);
        assert_int_equal(read(ready[0], &byte, 1), 1);
        close(ready[0]);

        scratch->store = scratch_open(scratch);
        assert_ok(lamina_remove(scratch->store, "from-guest", NULL));
        assert_ok(lamina_create(scratch->store, "from-host", NULL, NULL, NULL));
        child_join(guest);

        assert_ok(lamina_remove(scratch->store, "from-host", NULL));
        assert_nothing_left(scratch);
}

int main(void)
{
        const struct CMUnitTest tests[] = {
                scratch_test(test_killed_holding_a_slot_lock),
                scratch_test(test_killed_holding_handles_and_a_mount),
                scratch_test(test_killed_with_a_half_made_layer),
                scratch_test(test_killed_in_an_import),
                scratch_test(test_a_lost_segment_is_rebuilt),
                scratch_test(test_attaching_reads_nothing_of_any_layer),
                scratch_test(test_a_guest_that_opens_first_does_not_lock_out_the_host),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
