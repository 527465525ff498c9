/* SPDX-License-Identifier: Apache-2.0 */
/* A client that waits for a slow disk is not taken for stalled. The library calls this program's flushes. */
#include <errno.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "support/layers.h"
#include "support/stops.h"
#include "support/tar.h"

#define TIMEOUT_USEC 600000
#define SLOW_USEC (2 * TIMEOUT_USEC)

static bool slow;                   /* this process's next flush of a tree is */
static atomic_bool *flush_is_begun; /* by such a process */
static char diff_id[LAMINA_DIGEST_SIZE];

static int flush(long call, int fd)
{
        if (slow) {
                slow = false;
                *flush_is_begun = true;
                usleep(SLOW_USEC);
        }
        return (int) syscall(call, fd);
}

__attribute__((visibility("default"))) int fsync(int fd)
{
        return flush(SYS_fsync, fd);
}

__attribute__((visibility("default"))) int syncfs(int fd)
{
        return flush(SYS_syncfs, fd);
}

static pid_t start_slow(worker_fn function, struct scratch *scratch)
{
        pid_t pid;

        lamina_store_close(scratch->store);
        scratch->store = scratch_open_impatient(scratch, TIMEOUT_USEC);
        flush_is_begun = shared_memory(sizeof(*flush_is_begun));

        pid = child_start(function, scratch, 0);
        while (!*flush_is_begun)
                usleep(1000);
        return pid;
}

/* Returns whether the tar was read. */
static bool import(lamina_store *store, uint64_t flags)
{
        const struct lamina_import_options options = { .struct_size = sizeof(options),
                                                       .flags = flags,
                                                       .diff_id = diff_id[0] ? diff_id : NULL };
        lamina_layer *layer;
        int fd = tar_begin();
        bool was_read;

        tar_add_file(fd, "file", "text");
        tar_end(fd);
        assert_ok(lamina_import(store, fd, &options, &layer));
        was_read = lseek(fd, 0, SEEK_CUR) != 0;
        close(fd);

        (void) snprintf(diff_id, sizeof(diff_id), "%s", lamina_layer_chain_id(layer));
        assert_ok(lamina_release(layer));
        return was_read;
}

static void import_slowly(void *userdata, unsigned index)
{
        lamina_store *store = scratch_open(userdata);

        (void) index;
        slow = true;
        import(store, 0);
        lamina_store_close(store);
}

static void test_a_layer_whose_flush_is_slow_is_not_unpacked_again(void **state)
{
        struct scratch *scratch = *state;
        pid_t importer;

        assert_true(import(scratch->store, LAMINA_IMPORT_EPHEMERAL));
        importer = start_slow(import_slowly, scratch);
        assert_false(import(scratch->store, 0));
        child_join(importer);
}

static void stop_before_publishing(void *userdata, unsigned index)
{
        lamina_store *store = scratch_open(userdata);

        (void) index;
        stop_at_point("record-written");
        import(store, 0);
        lamina_store_close(store);
}

static void import_without_reading(void *userdata, unsigned index)
{
        lamina_store *store = scratch_open(userdata);

        (void) index;
        assert_false(import(store, 0));
        lamina_store_close(store);
}

static void test_nor_is_one_whose_record_is_being_written(void **state)
{
        struct scratch *scratch = *state;
        pid_t first, second;

        needs_crash_points();
        assert_true(import(scratch->store, LAMINA_IMPORT_EPHEMERAL));
        first = child_start_stopped(stop_before_publishing, scratch);
        second = child_start(import_without_reading, scratch, 0);
        child_await_waiting(scratch->store, second);
        child_finish(first);
        child_join(second);
}

static void test_creates_outwait_the_slow_flush_of_their_parent(void **state)
{
        struct scratch *scratch = *state;
        pid_t flusher;

        import(scratch->store, LAMINA_IMPORT_NO_SYNC);
        flusher = start_slow(import_slowly, scratch);
        assert_ok(lamina_create(scratch->store, "job", diff_id, NULL, NULL));
        child_join(flusher);
}

static void seal_slowly(void *userdata, unsigned index)
{
        lamina_store *store = scratch_open(userdata);
        lamina_layer *layer;

        (void) index;
        assert_ok(lamina_create(store, "job", NULL, NULL, &layer));
        layer_write(layer, "file", "text");
        slow = true;
        assert_ok(lamina_seal(layer, "sealed", NULL));
        lamina_store_close(store);
}

static int remove_by_id(lamina_store *store, uint64_t id)
{
        return lamina_remove(store, NULL,
                             &(struct lamina_remove_options){
                                     .struct_size = sizeof(struct lamina_remove_options), .id = id });
}

static void test_a_slow_seal_is_outwaited_unless_its_process_is_stopped(void **state)
{
        struct scratch *scratch = *state;
        pid_t sealer = start_slow(seal_slowly, scratch);

        assert_ok(remove_by_id(scratch->store, layer_stat(scratch->store, "job").id));
        child_join(sealer);

        sealer = start_slow(seal_slowly, scratch);
        assert_int_equal(kill(sealer, SIGSTOP), 0);
        assert_fails(lamina_remove(scratch->store, "job", NULL), -ETIMEDOUT, "for flush");
        child_finish(sealer);
}

int main(void)
{
        const struct CMUnitTest tests[] = {
                scratch_test(test_a_layer_whose_flush_is_slow_is_not_unpacked_again),
                scratch_test(test_nor_is_one_whose_record_is_being_written),
                scratch_test(test_creates_outwait_the_slow_flush_of_their_parent),
                scratch_test(test_a_slow_seal_is_outwaited_unless_its_process_is_stopped),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
