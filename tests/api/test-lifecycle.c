/* SPDX-License-Identifier: Apache-2.0 */
/* What keeps a layer alive, and what each call promises a single client. */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "support/layers.h"
#include "support/workers.h"

static void use_after_removal(void *userdata, unsigned index)
{
        lamina_store *store = scratch_open(userdata);
        lamina_layer *layer;

        (void) index;
        assert_ok(lamina_get(store, "job", &layer));
        raise(SIGSTOP);

        layer_write(layer, "later", "written after removal");
        assert_layer_has(layer, "later", "written after removal");
        assert_layer_has(layer, "first", "one");
        assert_layer_has(layer, "etc/base", "base");
        lamina_store_close(store);
}

static void test_a_removed_layer_works_for_its_holder(void **state)
{
        struct scratch *scratch = *state;
        lamina_layer *layer, *successor;
        pid_t holder;

        scratch_import(scratch->store, "base", NULL);
        assert_ok(lamina_create(scratch->store, "job", "base", NULL, &layer));
        layer_write(layer, "first", "one");

        holder = child_start(use_after_removal, scratch, 0);
        child_await_stop(holder);
        assert_ok(lamina_remove(scratch->store, "job", NULL));
        assert_ok(lamina_remove(scratch->store, "base", NULL));

        /* The name is free at once, and a removal meant for the old layer does not hit the new. */
        assert_ok(lamina_create(scratch->store, "job", NULL, NULL, &successor));
        assert_fails(lamina_remove(scratch->store, "job",
                                   &(struct lamina_remove_options){ sizeof(struct lamina_remove_options), 0,
                                                                    lamina_layer_id(layer) }),
                     -ESTALE, "another layer");
        assert_ok(lamina_release(successor));
        assert_ok(lamina_remove(scratch->store, "job", NULL));
        assert_ok(lamina_release(layer));
        assert_int_equal(scratch_status(scratch->store).n_layers, 2);

        kill(holder, SIGCONT);
        child_join(holder);
        assert_store_empty(scratch);
}

static void create_child(void *userdata, unsigned index)
{
        lamina_store *store = scratch_open(userdata);

        assert_ok(lamina_create(store, index ? "second" : "first", "top", NULL, NULL));
        lamina_store_close(store);
}

static void test_a_parent_outlives_its_children(void **state)
{
        struct scratch *scratch = *state;
        struct lamina_info top;
        lamina_layer *layer;

        scratch_import(scratch->store, "base", NULL);
        scratch_import(scratch->store, "top", "base");
        top = layer_stat(scratch->store, "top");
        run_processes(2, create_child, scratch);

        assert_fails(lamina_remove(scratch->store, top.chain_id, NULL), -EBUSY, "part of the image \"top\"");
        assert_ok(lamina_remove(scratch->store, "base", NULL));
        assert_ok(lamina_remove(scratch->store, "top", NULL));
        assert_ok(lamina_remove(scratch->store, top.chain_id, NULL));
        assert_false(layer_exists(scratch->store, top.chain_id));
        assert_ok(lamina_remove(scratch->store, "first", NULL));

        assert_ok(lamina_get(scratch->store, "second", &layer));
        assert_layer_has(layer, "etc/base", "base");
        assert_layer_has(layer, "etc/top", "top");
        assert_ok(lamina_release(layer));

        /* Importing it again brings back the same layer. */
        scratch_import(scratch->store, "base", NULL);
        scratch_import(scratch->store, "top", "base");
        assert_int_equal(layer_stat(scratch->store, top.chain_id).id, top.id);
        assert_int_equal(scratch_status(scratch->store).n_layers, 3);

        assert_ok(lamina_remove(scratch->store, "base", NULL));
        assert_ok(lamina_remove(scratch->store, "top", NULL));
        assert_ok(lamina_remove(scratch->store, "second", NULL));
        assert_store_empty(scratch);
}

static void test_a_mount_keeps_its_layer(void **state)
{
        struct scratch *scratch = *state;
        const struct lamina_remove_options force = { sizeof(force), LAMINA_REMOVE_FORCE, 0 };
        lamina_mountpoint *first, *second;
        lamina_layer *layer;
        int fd;

        assert_ok(layer_create(scratch->store, "job", NULL, LAMINA_CREATE_EPHEMERAL, &layer));
        first = layer_mount(layer, 0);
        second = layer_mount(layer, 0);
        assert_ok(lamina_release(layer));

        assert_string_equal(lamina_mountpoint_path(first), lamina_mountpoint_path(second));
        assert_int_equal(count_mounts_under(scratch->root), 1);
        assert_int_equal(layer_stat(scratch->store, "job").n_mounts, 2);
        assert_fails(lamina_remove(scratch->store, "job", NULL), -EBUSY, lamina_mountpoint_path(first));

        fd = openat(lamina_mountpoint_fd(first), "open", O_CREAT | O_WRONLY | O_CLOEXEC, 0600);
        assert_ok(lamina_unmount(first, 0));
        assert_fails(lamina_unmount(second, 0), -EBUSY, "in use");
        close(fd);
        assert_ok(lamina_unmount(second, 0));
        assert_store_empty(scratch);

        assert_ok(lamina_create(scratch->store, "job", NULL, NULL, &layer));
        first = layer_mount(layer, LAMINA_MOUNT_PERSIST);
        assert_ok(lamina_release(layer));
        assert_ok(lamina_remove(scratch->store, "job", &force));
        assert_int_equal(count_mounts_under(scratch->root), 0);
        assert_ok(lamina_unmount(first, 0));
        assert_store_empty(scratch);
}

static void test_refs_resolve_in_order(void **state)
{
        static const char *const forms[] = { "debian", "debian:latest", "library/debian", "docker.io/debian",
                                             "index.docker.io/library/debian:latest" };
        lamina_store *store = ((struct scratch *) *state)->store;
        struct lamina_image_info image = { .struct_size = sizeof(image) };
        struct lamina_info base;
        char prefix[16];

        scratch_import(store, "base", NULL);
        assert_ok(lamina_tag(store, "base", "docker.io/library/debian:latest"));
        base = layer_stat(store, "base");

        for (size_t i = 0; i < sizeof(forms) / sizeof(forms[0]); i++) {
                assert_int_equal(layer_stat(store, forms[i]).id, base.id);
                assert_fails(lamina_create(store, forms[i], NULL, NULL, NULL), -EEXIST, "hide the tag");
        }
        assert_false(layer_exists(store, "debian:12"));
        assert_false(layer_exists(store, "example.org/debian"));

        assert_ok(lamina_image_stat(store, "debian", &image));
        assert_int_equal(layer_stat(store, image.digest).image_id, image.id);

        snprintf(prefix, sizeof(prefix), "%.11s", base.chain_id + 7);
        assert_false(layer_exists(store, prefix));
        snprintf(prefix, sizeof(prefix), "%.12s", base.chain_id + 7);
        assert_int_equal(layer_stat(store, prefix).id, base.id);
        assert_ok(lamina_create(store, prefix, NULL, NULL, NULL));
        assert_int_equal(layer_stat(store, prefix).kind, LAMINA_KIND_ACTIVE);
}

static void test_names_are_text(void **state)
{
        static const char *const good[] = { "../../x", "a,b:c d", "/", ".", "h\xc3\xa9llo", "\\" };
        static const char *const bad[][2] = {
                { "", "empty" },
                { "a\nb", "control" },
                { "\xc2\x9b", "control" },
                { "\xff", "UTF-8" },
                { "\xc0\x80", "UTF-8" },
                { "\xef\xbf\xbe", "UTF-8" },
                { "\xed\xa0\x80", "UTF-8" },
                { "sha256:x", "cannot begin" },
        };
        struct scratch *scratch = *state;
        char longest[LAMINA_NAME_MAX + 2] = "";
        lamina_layer *layer;

        for (size_t i = 0; i < sizeof(good) / sizeof(good[0]); i++) {
                assert_ok(layer_create(scratch->store, good[i], NULL, LAMINA_CREATE_EPHEMERAL, &layer));
                layer_write(layer, "file", good[i]);
                assert_string_equal(layer_stat(scratch->store, good[i]).name, good[i]);
                assert_ok(lamina_release(layer));
        }
        for (size_t i = 0; i < sizeof(bad) / sizeof(bad[0]); i++)
                assert_fails(lamina_create(scratch->store, bad[i][0], NULL, NULL, NULL), -EINVAL, bad[i][1]);

        memset(longest, 'x', LAMINA_NAME_MAX + 1);
        assert_fails(lamina_create(scratch->store, longest, NULL, NULL, NULL), -EINVAL, "longer");
        assert_ok(lamina_create(scratch->store, longest + 1, NULL, NULL, NULL));
        assert_string_equal(layer_stat(scratch->store, longest + 1).name, longest + 1);
        assert_ok(lamina_remove(scratch->store, longest + 1, NULL));
        assert_store_empty(scratch);
}

static void test_structs_may_be_of_another_release(void **state)
{
        lamina_store *store = ((struct scratch *) *state)->store;
        const uint64_t older[2] = { sizeof(older), LAMINA_CREATE_VOLATILE };
        uint64_t newer[64] = { sizeof(newer) };
        struct lamina_info info;

        assert_ok(lamina_create(store, "a", NULL, (const void *) older, NULL));
        assert_true(layer_stat(store, "a").flags & LAMINA_INFO_VOLATILE);

        assert_ok(lamina_create(store, "b", NULL, (const void *) newer, NULL));
        newer[63] = 1;
        assert_fails(lamina_create(store, "c", NULL, (const void *) newer, NULL), -EINVAL, "member");
        assert_fails(layer_create(store, "c", NULL, UINT64_C(1) << 63, NULL), -EINVAL, "unknown flags");

        memset(&info, 0x55, sizeof(info));
        info.struct_size = offsetof(struct lamina_info, parent_id);
        assert_ok(lamina_stat(store, "a", &info));
        assert_int_equal(info.id, layer_stat(store, "a").id);
        assert_int_equal(info.parent_id, UINT64_C(0x5555555555555555));
}

static void test_keyspaces_and_sealing(void **state)
{
        struct scratch *scratch = *state;
        const struct lamina_store_options options = { .struct_size = sizeof(options), .keyspace = "engine" };
        const struct lamina_remove_options childless = { sizeof(childless), LAMINA_REMOVE_CHILDLESS, 0 };
        lamina_layer *layer, *child;
        lamina_store *engine;

        scratch_import(scratch->store, "base", NULL);
        assert_ok(lamina_store_open(scratch->root, &options, &engine));
        assert_false(layer_exists(engine, "base"));
        assert_ok(lamina_alias(engine, "base", NULL, layer_stat(scratch->store, "base").id, NULL));
        assert_ok(lamina_remove(scratch->store, "base", NULL));

        assert_ok(lamina_create(engine, "work", "base", NULL, &layer));
        layer_write(layer, "built", "yes");
        assert_fails(lamina_create(engine, "child", "work", NULL, NULL), -EINVAL, "not committed");
        assert_fails(lamina_seal(layer, "base", NULL), -EEXIST, "already exists");
        assert_ok(lamina_seal(layer, "done", NULL));
        assert_false(layer_exists(engine, "work"));
        assert_int_equal(layer_stat(engine, "done").id, lamina_layer_id(layer));

        assert_ok(layer_create(engine, "work", "done", LAMINA_CREATE_VIEW, &child));
        assert_layer_has(child, "built", "yes");
        assert_layer_has(child, "etc/base", "base");
        assert_fails(lamina_remove(engine, "done", &childless), -ENOTEMPTY, "children");

        assert_ok(lamina_remove(engine, "work", &childless));
        assert_ok(lamina_remove(engine, "done", &childless));
        assert_ok(lamina_remove(engine, "base", &childless));
        lamina_store_close(engine);
        assert_store_empty(scratch);
}

static void test_a_large_deep_tree_is_deleted(void **state)
{
        struct scratch *scratch = *state;
        lamina_mountpoint *mountpoint;
        lamina_layer *layer;
        int fd;

        assert_ok(layer_create(scratch->store, "deep", NULL, LAMINA_CREATE_EPHEMERAL, &layer));
        mountpoint = layer_mount(layer, 0);
        fd = dup(lamina_mountpoint_fd(mountpoint));
        for (unsigned depth = 0; depth < 3000; depth++) {
                int parent = fd;

                assert_int_equal(mkdirat(parent, "down", 0), 0);
                assert_int_equal(symlinkat(scratch->root, parent, "out"), 0);
                fd = openat(parent, "down", O_PATH | O_CLOEXEC);
                close(parent);
        }
        close(fd);

        assert_ok(lamina_unmount(mountpoint, 0));
        assert_ok(lamina_release(layer));
        assert_ok(lamina_create(scratch->store, "deep", NULL, NULL, NULL));
        assert_ok(lamina_remove(scratch->store, "deep", NULL));
        assert_store_empty(scratch);
}

static struct lamina_event next_event(lamina_watch *watch)
{
        struct lamina_event event = { .struct_size = sizeof(event) };

        do
                assert_int_equal(poll(&(struct pollfd){ lamina_watch_fd(watch), POLLIN, 0 }, 1, 60000), 1);
        while (lamina_watch_next(watch, &event) == 0);
        return event;
}

static void test_events_come_in_order_or_are_declared_lost(void **state)
{
        static const uint32_t expected[] = { LAMINA_EVENT_ADDED, LAMINA_EVENT_MOUNTED, LAMINA_EVENT_UNMOUNTED,
                                             LAMINA_EVENT_CHANGED, LAMINA_EVENT_REMOVED };
        lamina_store *store = ((struct scratch *) *state)->store;
        lamina_watch *watch;
        lamina_layer *layer;

        assert_ok(lamina_watch_open(store, &watch));
        assert_ok(layer_create(store, "watched", NULL, LAMINA_CREATE_EPHEMERAL, &layer));
        layer_write(layer, "file", "x");
        assert_ok(lamina_set_labels(store, lamina_layer_id(layer), &(struct lamina_label){ "k", "v" }, 1, 0));
        assert_ok(lamina_release(layer));

        for (size_t i = 0; i < sizeof(expected) / sizeof(expected[0]); i++) {
                struct lamina_event event = next_event(watch);

                assert_int_equal(event.type, expected[i]);
                assert_string_equal(event.name, "watched");
        }

        for (unsigned i = 0; i < 15000; i++)
                assert_ok(layer_create(store, "too-many", NULL, LAMINA_CREATE_EPHEMERAL, NULL));
        assert_int_equal(next_event(watch).type, LAMINA_EVENT_LOST);

        assert_ok(lamina_create(store, "after", NULL, NULL, NULL));
        assert_string_equal(next_event(watch).name, "after");
        lamina_watch_close(watch);
}

static void mount_in_two_namespaces(void *userdata, unsigned index)
{
        lamina_store *store = scratch_open(userdata);
        lamina_layer *layer;

        (void) index;
        assert_ok(lamina_get(store, "job", &layer));
        assert_layer_has(layer, "etc/base", "base");
        assert_int_equal(unshare(CLONE_NEWNS), 0);
        assert_layer_has(layer, "etc/base", "base");
        lamina_store_close(store);
}

/* The library keeps a mount for deep stacks, which the kernel takes only in the namespace that made it. */
static void test_a_deep_stack_mounts_after_an_unshare(void **state)
{
        struct scratch *scratch = *state;
        const char *tags[] = { "base", "two", "three", "four", "five" };

        for (size_t i = 0; i < sizeof(tags) / sizeof(tags[0]); i++)
                scratch_import(scratch->store, tags[i], i > 0 ? tags[i - 1] : NULL);
        assert_ok(lamina_create(scratch->store, "job", "five", NULL, NULL));
        child_join(child_start(mount_in_two_namespaces, scratch, 0));
}

int main(void)
{
        const struct CMUnitTest tests[] = {
                scratch_test(test_a_deep_stack_mounts_after_an_unshare),
                scratch_test(test_a_removed_layer_works_for_its_holder),
                scratch_test(test_a_parent_outlives_its_children),
                scratch_test(test_a_mount_keeps_its_layer),
                scratch_test(test_refs_resolve_in_order),
                scratch_test(test_names_are_text),
                scratch_test(test_structs_may_be_of_another_release),
                scratch_test(test_keyspaces_and_sealing),
                scratch_test(test_a_large_deep_tree_is_deleted),
                scratch_test(test_events_come_in_order_or_are_declared_lost),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
