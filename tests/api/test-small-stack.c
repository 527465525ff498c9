/* SPDX-License-Identifier: Apache-2.0 */
/* The deepest tree that a layer can hold, on a thread with musl's default stack. */
#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "support/layers.h"

#define DEPTH 1024

/* The sanitizers' frames are several times as large. */
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define STACK_SIZE (2 << 20)
#elif defined(__has_feature)
#if __has_feature(address_sanitizer) || __has_feature(thread_sanitizer)
#define STACK_SIZE (2 << 20)
#endif
#endif
#ifndef STACK_SIZE
#define STACK_SIZE (128 << 10)
#endif

struct work {
        lamina_layer *layer;
        unsigned n_changes;
        int result;
};

static int count_change(void *userdata, const struct lamina_change *change)
{
        (void) change;
        ((struct work *) userdata)->n_changes++;
        return 0;
}

static void *read_changes(void *userdata)
{
        const int fd = memfd_create("tar", MFD_CLOEXEC);
        struct work *work = userdata;

        work->result = lamina_diff(work->layer, NULL, count_change, work)
                               ?: lamina_export_layer(work->layer, fd, NULL)
                               ?: lamina_commit(work->layer, NULL, NULL, NULL);
        close(fd);
        return NULL;
}

static void make_deep_tree(lamina_layer *layer)
{
        lamina_mountpoint *mountpoint = layer_mount(layer, 0);
        int fd = openat(lamina_mountpoint_fd(mountpoint), ".", O_PATH | O_CLOEXEC);

        for (unsigned depth = 0; depth < DEPTH; depth++) {
                const int parent_fd = fd;

                assert_int_equal(mkdirat(parent_fd, "d", 0755), 0);
                fd = openat(parent_fd, "d", O_PATH | O_CLOEXEC);
                close(parent_fd);
        }
        close(fd);
        assert_ok(lamina_unmount(mountpoint, 0));
}

static void test_deep_tree(void **state)
{
        struct scratch *scratch = *state;
        pthread_attr_t attributes;
        struct work work = { 0 };
        pthread_t thread;

        assert_ok(layer_create(scratch->store, "deep", NULL, 0, &work.layer));
        make_deep_tree(work.layer);

        pthread_attr_init(&attributes);
        assert_int_equal(pthread_attr_setstacksize(&attributes, STACK_SIZE), 0);
        assert_int_equal(pthread_create(&thread, &attributes, read_changes, &work), 0);
        pthread_join(thread, NULL);
        pthread_attr_destroy(&attributes);

        assert_int_equal(work.result, 0);
        assert_int_equal(work.n_changes, DEPTH);
}

int main(void)
{
        const struct CMUnitTest tests[] = { scratch_test(test_deep_tree) };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
