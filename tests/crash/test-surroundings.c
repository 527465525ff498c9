/* SPDX-License-Identifier: Apache-2.0 */
/* What happens around a store: to its segment, its clients, its mounts and its path. */
#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/wait.h>
#include <unistd.h>

#include "rig/audit.h"
#include "rig/faults.h"
#include "support/workers.h"

static void require_state(struct world *world, const char *expected)
{
        char state[STATE_SIZE];

        require_settled(world->store);
        require_sound(world->store);
        describe_store(world->store, state);
        assert_string_equal(state, expected);
}

static void segment_deleted_under_a_client(struct world *world)
{
        lamina_store *second = NULL;

        world_delete_segment(world);

        /* Those who have it go on, and a newcomer gets it from them and builds no second one. */
        assert_ok(create_with(world->store, "db", "base", 0));
        assert_ok(lamina_store_open(world->root, NULL, &second));
        assert_ok(remove_ref(second, "web", 0));
        lamina_store_close(second);
        assert_fails(remove_ref(world->store, "web", 0), -ENOENT, "no layer");
        assert_ok(mount_ref(world->store, "db", LAMINA_MOUNT_PERSIST, NULL));

        world_close(world);
        world_open(world);
        require_state(world, "db(base) ~db@");
}

static void limit_tmpfs(const struct world *world, uint64_t bytes)
{
        char options[32];

        (void) snprintf(options, sizeof(options), "size=%llu", (unsigned long long) bytes);
        require_system(mount(NULL, world->runtime, NULL, MS_REMOUNT, options));
}

static uint64_t used_in_tmpfs(const struct world *world)
{
        struct statvfs st;

        require_system(statvfs(world->runtime, &st));
        return (st.f_blocks - st.f_bfree) * st.f_frsize;
}

static void tmpfs_too_small_for_a_segment(struct world *world)
{
        uint64_t needed = used_in_tmpfs(world);

        world_close(world);
        world_delete_segment(world);

        for (uint64_t size = 4096; size < needed; size += needed / 40) {
                limit_tmpfs(world, size);
                assert_fails(world_try_open(world), -ENOSPC, "no space left on the tmpfs");
                assert_int_equal(used_in_tmpfs(world), 0);
        }

        limit_tmpfs(world, needed);
        world_open(world);
        require_state(world, "web(base,notes)");
}

static void tmpfs_fills_under_a_segment(struct world *world)
{
        static char large[60000];
        lamina_store *clients[300];
        size_t n = 0;
        char name[32];
        int r;

        limit_tmpfs(world, used_in_tmpfs(world));

        do
                (void) snprintf(name, sizeof(name), "filler-%zu", n++);
        while ((r = create_with(world->store, name, "base", LAMINA_CREATE_VOLATILE)) >= 0);
        assert_fails(r, -ENOSPC, "no space left on the tmpfs");

        memset(large, 'a', sizeof(large) - 1);
        assert_fails(set_label(world->store, "web", large), -ENOSPC, "no space left on the tmpfs");

        for (n = 0; n < ELEMENTSOF(clients) && (r = lamina_store_open(world->root, NULL, &clients[n])) >= 0;)
                n++;
        assert_fails(r, -ENOSPC, "no space left on the tmpfs");
        while (n > 0)
                lamina_store_close(clients[--n]);

        /* Removing needs no room, and makes some. */
        assert_ok(remove_ref(world->store, "filler-0", 0));
        assert_ok(remove_ref(world->store, "filler-1", 0));
        require_state(world, "web(base,notes)");
}

static void misuse_and_linger(void *userdata, unsigned ready_fd)
{
        struct world *world = userdata;

        assert_fails(remove_ref(world->store, "web", 0), -ECHILD, "fork");
        assert_int_equal(write((int) ready_fd, "", 1), 1);
        pause();
}

static void close_inherited(void *userdata, unsigned index)
{
        (void) index;
        world_close(userdata);
}

static void hold_fork_and_stop(void *userdata, unsigned index)
{
        const struct lamina_create_options options = { .struct_size = sizeof(options),
                                                       .flags = LAMINA_CREATE_EPHEMERAL };
        struct world *world = userdata;
        lamina_mountpoint *mountpoint;
        lamina_layer *layer;
        int ready[2];

        (void) index;
        world_close(world);
        world_open(world);
        assert_ok(lamina_create(world->store, "job", "base", &options, &layer));
        assert_ok(lamina_mount(layer, NULL, &mountpoint));

        child_join(child_start(close_inherited, world, 0));
        require_system(pipe(ready));
        child_start(misuse_and_linger, world, ready[1]);
        close(ready[1]);
        assert_int_equal(read(ready[0], &(char){ 0 }, 1), 1);
        (void) raise(SIGSTOP);
}

/* A child neither ends its parent's holds nor keeps them. The sandbox ends the one that lingers. */
static void client_forks(struct world *world)
{
        struct lamina_info info = { .struct_size = sizeof(info) };
        pid_t parent = child_start(hold_fork_and_stop, world, 0);

        child_await_stop(parent);
        assert_ok(lamina_store_reap(world->store));
        assert_ok(lamina_stat(world->store, "job", &info));
        assert_int_equal(info.n_handles, 1);
        assert_int_equal(info.n_mounts, 1);

        child_kill(parent);
        require_state(world, "web(base,notes)");
}

static void keep_copy_of_mounts(void *userdata, unsigned index)
{
        (void) userdata, (void) index;
        require_system(unshare(CLONE_NEWNS));
        (void) raise(SIGSTOP);
}

/* Mounts "web" at `target`, lets another namespace copy that, and unmounts it here. */
static pid_t leak_mount(struct world *world, const char *target)
{
        const struct lamina_mount_options options = { .struct_size = sizeof(options), .target = target };
        lamina_mountpoint *mountpoint;
        lamina_layer *layer;
        pid_t keeper;

        assert_ok(lamina_get(world->store, "web", &layer));
        assert_ok(lamina_mount(layer, &options, &mountpoint));
        keeper = child_start(keep_copy_of_mounts, NULL, 0);
        child_await_stop(keeper);
        assert_ok(lamina_unmount(mountpoint, 0));
        assert_ok(lamina_release(layer));
        return keeper;
}

static void mount_leaks_from_the_store(struct world *world)
{
        pid_t keeper = leak_mount(world, NULL);

        require_state(world, "web(base,notes)");
        child_kill(keeper);
}

static void mount_leaks_from_a_target(struct world *world)
{
        char target[] = "/tmp/target-XXXXXX", path[128];
        pid_t keeper = leak_mount(world, mkdtemp(target));

        /* A second superblock on one upper directory would corrupt it. */
        assert_fails(write_file(world->store, "web", "other"), -EBUSY, "another mount namespace");
        world_rebuild(world);
        assert_fails(write_file(world->store, "web", "other"), -EBUSY, "another mount namespace");
        child_kill(keeper);
        require_state(world, "web(base,notes)");

        /* Nothing passes between the leaked mount and a successor. */
        keeper = leak_mount(world, target);
        assert_ok(remove_ref(world->store, "web", 0));
        assert_ok(create_with(world->store, "web", "base", 0));
        assert_ok(write_file(world->store, "web", "secret"));

        (void) snprintf(path, sizeof(path), "/proc/%d/root%s/secret", keeper, target);
        assert_int_equal(access(path, F_OK), -1);
        (void) snprintf(path, sizeof(path), "/proc/%d/root%s/planted", keeper, target);
        close(open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600));
        require_state(world, "web(base,secret)");
        child_kill(keeper);
}

static void mount_removed_by_hand(struct world *world)
{
        lamina_mountpoint *first, *second;
        int fd;

        assert_ok(mount_ref(world->store, "web", LAMINA_MOUNT_PERSIST, &first));
        require_system(umount2(lamina_mountpoint_path(first), 0));
        assert_int_equal(find_only(world->store, 0, "*the kernel has none*"), 1);

        /* The next mount is a real one, and not a share in an empty directory. */
        assert_ok(mount_ref(world->store, "web", 0, &second));
        fd = lamina_mountpoint_fd(second);
        assert_true(file_is_whole(fd, "notes"));
        assert_ok(lamina_unmount(first, 0));
        assert_true(file_is_whole(fd, "notes"));

        require_system(umount2(lamina_mountpoint_path(second), MNT_DETACH));
        assert_ok(lamina_unmount(second, 0));
        require_state(world, "web(base,notes)");
}

static void use_other_path(struct world *world, const char *path)
{
        lamina_mountpoint *ours, *theirs;
        lamina_store *other;

        assert_ok(lamina_store_open(path, NULL, &other));
        assert_fails(create_with(other, "web", "base", 0), -EEXIST, "already exists");
        assert_ok(create_with(other, "db", "base", LAMINA_CREATE_VOLATILE));
        assert_ok(remove_ref(world->store, "db", 0));

        /* One superblock: they share it, or the second is refused. */
        assert_ok(mount_ref(world->store, "web", 0, &ours));
        if (mount_ref(other, "web", 0, &theirs) >= 0) {
                struct stat a, b;

                require_system(stat(lamina_mountpoint_path(ours), &a));
                require_system(stat(lamina_mountpoint_path(theirs), &b));
                assert_int_equal(a.st_dev, b.st_dev);
                assert_ok(lamina_unmount(theirs, 0));
        } else
                assert_non_null(strstr(lamina_last_error(), "already mounted"));
        assert_fails(remove_ref(other, "web", 0), -EBUSY, "mounted at");
        assert_ok(lamina_unmount(ours, 0));

        lamina_store_close(other);
        require_state(world, "web(base,notes)");
}

static void store_has_two_paths(struct world *world)
{
        char path[128];

        /* The store says where its segment is, whatever a client would have chosen. */
        require_system(setenv("LAMINA_RUNTIME_DIR", "/dev/shm", 1));

        (void) snprintf(path, sizeof(path), "%s/link", world->directory);
        require_system(symlink(world->root, path));
        use_other_path(world, path);

        (void) snprintf(path, sizeof(path), "%s/bound", world->directory);
        require_system(mkdir(path, 0700));
        require_system(mount(world->root, path, NULL, MS_BIND, NULL));
        use_other_path(world, path);
        require_system(umount2(path, 0));

        require_system(setenv("LAMINA_RUNTIME_DIR", world->runtime, 1));
}

static void store_is_copied(struct world *world)
{
        lamina_store *copy;
        char path[128];

        (void) snprintf(path, sizeof(path), "%s/copy", world->directory);
        run_program("cp", "-a", world->root, path);

        require_system(setenv("LAMINA_RUNTIME_DIR", "/dev/shm", 1));
        assert_ok(lamina_store_open(path, NULL, &copy));
        require_system(setenv("LAMINA_RUNTIME_DIR", world->runtime, 1));
        assert_ok(remove_ref(copy, "web", 0));
        lamina_store_close(copy);
        assert_ok(lamina_store_destroy(path));

        require_state(world, "web(base,notes)");
}

static void furnish(struct world *world)
{
        world_open(world);
        assert_ok(import_named(world->store, "base", 0, (struct lamina_import_options){ .tag = "base" }));
        assert_ok(create_with(world->store, "web", "base", 0));
        assert_ok(write_file(world->store, "web", "notes"));
}

static void destroy_and_die(void *userdata, unsigned n)
{
        faults = &(struct faults){ .first = n, .deadly = true };
        world_destroy(userdata);
        faults = NULL;
}

/* The second attempt ends it, unless so little is left that it is no store any more. */
static void destroyer_is_killed(struct world *world)
{
        int status = SIGKILL;
        unsigned n = 0;

        while (status == SIGKILL) {
                char path[128];
                int r;

                assert_ok(mount_ref(world->store, "web", LAMINA_MOUNT_PERSIST, NULL));
                world_close(world);
                require_system(waitpid(child_start(destroy_and_die, world, ++n), &status, 0));

                r = lamina_store_destroy(world->root);
                require(r >= 0 || r == -ENOENT, "step %u: %s", n, lamina_last_error());
                (void) snprintf(path, sizeof(path), "%s/layers", world->root);
                require(access(path, F_OK) < 0 && used_in_tmpfs(world) == 0, "step %u: something is left", n);
                furnish(world);
        }
        assert_int_equal(status, 0);
        assert_true(n > 10);
}

struct story {
        void (*function)(struct world *world);
};

static void tell(void *userdata, unsigned index)
{
        struct world world;

        (void) index;
        world_init(&world);
        furnish(&world);

        ((struct story *) userdata)->function(&world);
        require_nothing_leaked(&world);
}

static void test_story(void **state)
{
        child_join(child_start(tell, *state, 0));
}

#define story_test(function)                                                                                 \
        {                                                                                                    \
#function, test_story, NULL, NULL, &(struct story)                                           \
                {                                                                                            \
                        function                                                                             \
                }                                                                                            \
        }

int main(void)
{
        const struct CMUnitTest tests[] = {
                story_test(segment_deleted_under_a_client),
                story_test(tmpfs_too_small_for_a_segment),
                story_test(tmpfs_fills_under_a_segment),
                story_test(client_forks),
                story_test(mount_leaks_from_the_store),
                story_test(mount_leaks_from_a_target),
                story_test(mount_removed_by_hand),
                story_test(store_has_two_paths),
                story_test(store_is_copied),
                story_test(destroyer_is_killed),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
