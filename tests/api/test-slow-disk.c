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
#define HANG_MSEC 20000

static bool was_flushed;            /* a tree, by this process */
static bool slow;                   /* this process's next flush of a tree is */
static atomic_bool *flush_is_begun; /* by such a process */
static atomic_bool *flush_may_end;  /* if there is one, it takes the place of SLOW_USEC */
static int (*on_progress)(void *userdata, const struct lamina_progress *progress);
static char diff_id[LAMINA_DIGEST_SIZE];

static int flush(long call, int fd)
{
        was_flushed = true;
        if (slow) {
                slow = false;
                *flush_is_begun = true;
                for (unsigned n = 0; flush_may_end && !*flush_may_end && n < HANG_MSEC; n++)
                        usleep(1000);
                if (!flush_may_end)
                        usleep(SLOW_USEC);
                *flush_is_begun = !flush_may_end;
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
                                                       .progress = on_progress,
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

/* As one that writes to a terminal whose output is paused. */
static int hang_once_unpacked(void *userdata, const struct lamina_progress *progress)
{
        (void) userdata, (void) progress;
        if (was_flushed) {
                slow = true;
                (void) fsync(-1);
        }
        return 0;
}

static void import_and_hang(void *userdata, unsigned index)
{
        lamina_store *store = scratch_open(userdata);

        (void) index;
        was_flushed = false;
        on_progress = hang_once_unpacked;
        import(store, 0);
        lamina_store_close(store);
}

static void end_hang(pid_t pid)
{
        const bool still_hangs = *flush_is_begun;

        *flush_may_end = true;
        flush_may_end = NULL;
        child_join(pid);
        assert_true(still_hangs);
}

static void test_a_client_that_hangs_in_its_callback_is_overtaken(void **state)
{
        struct scratch *scratch = *state;
        pid_t importer;

        assert_true(import(scratch->store, LAMINA_IMPORT_EPHEMERAL));
        flush_may_end = shared_memory(sizeof(*flush_may_end));
        importer = start_slow(import_and_hang, scratch);
        (void) import(scratch->store, 0);
        end_hang(importer);
}

static void mount_and_stop(void *userdata, unsigned index)
{
        lamina_layer *layer;

        (void) index;
        assert_ok(lamina_get(scratch_open(userdata), diff_id, &layer));
        (void) layer_mount(layer, 0);
        (void) raise(SIGSTOP);
}

/* Every listing reaps first. */
static void test_reaping_does_not_outwait_a_slow_flush(void **state)
{
        struct scratch *scratch = *state;
        pid_t mounter, flusher;

        import(scratch->store, LAMINA_IMPORT_NO_SYNC);
        mounter = child_start_stopped(mount_and_stop, scratch);
        flush_may_end = shared_memory(sizeof(*flush_may_end));
        flusher = start_slow(import_slowly, scratch);
        child_kill(mounter);

        (void) lamina_store_reap(scratch->store);
        end_hang(flusher);
        assert_int_equal(scratch_status(scratch->store).n_mounts, 0);
}

static void test_a_layer_that_is_mounted_can_be_flushed(void **state)
{
        struct scratch *scratch = *state;
        lamina_layer *layer;

        import(scratch->store, LAMINA_IMPORT_NO_SYNC);
        assert_ok(lamina_get(scratch->store, diff_id, &layer));
        (void) layer_mount(layer, 0);
        assert_ok(lamina_create(scratch->store, "job", diff_id, NULL, NULL));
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
                scratch_test(test_a_client_that_hangs_in_its_callback_is_overtaken),
                scratch_test(test_reaping_does_not_outwait_a_slow_flush),
                scratch_test(test_a_layer_that_is_mounted_can_be_flushed),
                scratch_test(test_a_slow_seal_is_outwaited_unless_its_process_is_stopped),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
