/* SPDX-License-Identifier: Apache-2.0 */
#include "rig/world.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <sched.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support/tar.h"

#define CONTENT_SIZE 9000

char trial_name[256];

void trial_fail(const char *file, int line, const char *format, ...)
{
        char message[4096];
        va_list arguments;

        va_start(arguments, format);
        (void) vsnprintf(message, sizeof(message), format, arguments);
        va_end(arguments);

        (void) fprintf(stderr, "%s:%d: %s: %s\n", basename(file), line, trial_name, message);
        _exit(1);
}

bool is_long_run(void)
{
        const char *value = getenv("LAMINA_TEST_LONG");

        return value && *value;
}

void world_init(struct world *world)
{
        *world = (struct world){ .directory = "/tmp/world-XXXXXX" };

        require(getenv("LAMINA_TEST_BUILD"), "run this through ctest, or tests/sandbox");
        require_system(unshare(CLONE_NEWNS));
        require(mkdtemp(world->directory), "mkdtemp: %m");

        (void) snprintf(world->disk, sizeof(world->disk), "%s/disk", world->directory);
        (void) snprintf(world->runtime, sizeof(world->runtime), "%s/run", world->directory);
        (void) snprintf(world->root, sizeof(world->root), "%s/store", world->disk);

        require_system(mkdir(world->disk, 0755));
        require_system(mkdir(world->runtime, 0755));
        require_system(mount("tmpfs", world->runtime, "tmpfs", 0, NULL));
        require_system(setenv("LAMINA_RUNTIME_DIR", world->runtime, 1));
}

int world_try_open(struct world *world)
{
        const struct lamina_store_options options = {
                .struct_size = sizeof(options),
                .flags = LAMINA_STORE_DIRECT,
                .timeout_usec = world->timeout_usec,
        };
        int r;

        if (world->store)
                return 0;

        r = lamina_store_open(world->root, &options, &world->store);
        if (r >= 0)
                world->segment_fd = lamina_store_open_segment(world->store);
        return r;
}

void world_open(struct world *world)
{
        require_ok(world_try_open(world));
}

void world_close(struct world *world)
{
        if (world->store && world->segment_fd >= 0)
                close(world->segment_fd);
        lamina_store_close(world->store);
        world->store = NULL;
}

void world_delete_segment(const struct world *world)
{
        char pattern[64];
        glob_t found;

        (void) snprintf(pattern, sizeof(pattern), "%s/lamina-*", world->runtime);
        if (glob(pattern, 0, NULL, &found) != 0)
                return;

        require(found.gl_pathc == 1, "there are %zu segments", found.gl_pathc);
        require_system(unlink(found.gl_pathv[0]));
        globfree(&found);
}

void world_rebuild(struct world *world)
{
        world_close(world);
        world_delete_segment(world);
        world_open(world);
}

void world_destroy(struct world *world)
{
        world_close(world);
        require_ok(lamina_store_destroy(world->root));
}

void run_arguments(const char *const *arguments)
{
        int status = -1;
        pid_t pid;

        require(posix_spawnp(&pid, arguments[0], NULL, NULL, (char *const *) arguments, environ) == 0,
                "cannot start %s", arguments[0]);
        require(waitpid(pid, &status, 0) == pid && status == 0, "%s %s failed", arguments[0], arguments[1]);
}

const char *content_of(const char *name)
{
        static char content[CONTENT_SIZE + 1];
        size_t length = strlen(name);

        for (size_t i = 0; i < CONTENT_SIZE; i++)
                content[i] = name[(i + i / 512) % length];
        return content;
}

bool file_is_whole(int dir_fd, const char *name)
{
        char content[CONTENT_SIZE + 1];
        int fd = openat(dir_fd, name, O_RDONLY | O_CLOEXEC);
        ssize_t n;

        if (fd < 0)
                return false;

        n = read(fd, content, sizeof(content));
        close(fd);
        return n == CONTENT_SIZE && memcmp(content, content_of(name), CONTENT_SIZE) == 0;
}

int import_named(lamina_store *store, const char *name, unsigned n_files,
                 struct lamina_import_options options)
{
        int fd = tar_begin(), r;

        tar_add_file(fd, name, content_of(name));
        tar_add_directory(fd, "more");
        tar_add_symlink(fd, "more/link", name);
        for (unsigned i = 0; i < n_files; i++) {
                char path[100];

                (void) snprintf(path, sizeof(path), "more/%s-%u", name, i);
                tar_add_file(fd, path, path);
        }
        tar_end(fd);

        options.struct_size = sizeof(options);
        r = lamina_import(store, fd, &options, NULL);
        close(fd);
        return r;
}

int mount_ref(lamina_store *store, const char *ref, uint64_t flags, lamina_mountpoint **ret)
{
        const struct lamina_mount_options options = { .struct_size = sizeof(options), .flags = flags };
        lamina_layer *layer;
        int r;

        r = lamina_get(store, ref, &layer);
        if (r < 0)
                return r;

        r = lamina_mount(layer, &options, ret);
        (void) lamina_release(layer);
        return r;
}

int unmount_ref(lamina_store *store, const char *ref)
{
        struct lamina_info info = { .struct_size = sizeof(info) };

        return lamina_stat(store, ref, &info) ?: lamina_unmount_lasting(store, info.id, NULL, 0);
}

/* As a careful program in a container would: whole or absent, and flushed. */
int write_file(lamina_store *store, const char *ref, const char *name)
{
        lamina_mountpoint *mountpoint;
        int dir_fd, fd, r;

        r = mount_ref(store, ref, 0, &mountpoint);
        if (r < 0)
                return r;

        require_system(dir_fd = open(lamina_mountpoint_path(mountpoint), O_RDONLY | O_CLOEXEC));
        require_system(fd = openat(dir_fd, ".new", O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644));
        require(write(fd, content_of(name), CONTENT_SIZE) == CONTENT_SIZE, "write: %m");
        require_system(fsync(fd));
        require_system(renameat(dir_fd, ".new", dir_fd, name));
        require_system(fsync(dir_fd));
        close(fd);
        close(dir_fd);

        return lamina_unmount(mountpoint, 0);
}

int set_label(lamina_store *store, const char *ref, const char *value)
{
        struct lamina_info info = { .struct_size = sizeof(info) };

        return lamina_stat(store, ref, &info)
                       ?: lamina_set_labels(store, info.id, &(struct lamina_label){ "mark", value }, 1, 0);
}

int seal_ref(lamina_store *store, const char *ref, const char *name)
{
        lamina_layer *layer;
        int r;

        r = lamina_get(store, ref, &layer);
        if (r < 0)
                return r;

        r = lamina_seal(layer, name, NULL);
        (void) lamina_release(layer);
        return r;
}

int remove_ref(lamina_store *store, const char *ref, uint64_t flags)
{
        const struct lamina_remove_options options = { .struct_size = sizeof(options), .flags = flags };

        return lamina_remove(store, ref, &options);
}

int create_with(lamina_store *store, const char *name, const char *parent, uint64_t flags)
{
        const struct lamina_create_options options = { .struct_size = sizeof(options), .flags = flags };

        return lamina_create(store, name, parent, &options, NULL);
}
