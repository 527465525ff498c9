/* SPDX-License-Identifier: Apache-2.0 */
/* A program that has closed descriptors 0 to 2, before or after it opened the store. */
#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "support/layers.h"
#include "support/served.h"
#include "support/tar.h"

/* Failures are only noted while the descriptors are closed, since nobody would see their messages. */
struct trial {
        int saved[3];
        const char *failed;
};

static void close_stdio(struct trial *trial)
{
        for (int fd = 0; fd < 3; fd++) {
                trial->saved[fd] = fcntl(fd, F_DUPFD_CLOEXEC, 3);
                close(fd);
        }
}

static void end_trial(struct trial *trial)
{
        for (int fd = 0; fd < 3; fd++) {
                dup2(trial->saved[fd], fd);
                close(trial->saved[fd]);
        }
        if (trial->failed)
                test_fail("%s failed, or used a descriptor below 3 (%s)", trial->failed, lamina_last_error());
}

static bool all_are_closed(void)
{
        return fcntl(0, F_GETFD) < 0 && fcntl(1, F_GETFD) < 0 && fcntl(2, F_GETFD) < 0;
}

#define STEP(trial, call)                                                                                    \
        do {                                                                                                 \
                if (!(trial).failed && ((call) < 0 || !all_are_closed()))                                    \
                        (trial).failed = #call;                                                              \
        } while (0)

/* What a program that reports on its progress does, in the middle of a call. */
static int use_stdio(void *userdata, const struct lamina_progress *progress)
{
        (void) userdata, (void) progress;
        for (int fd = 0; fd < 3; fd++)
                if (write(fd, "", 0) >= 0 || errno != EBADF || read(fd, &(char){ 0 }, 0) >= 0 ||
                    errno != EBADF)
                        return 1;
        return 0;
}

static void use_everything(struct served *served, bool close_first)
{
        const struct lamina_store_options options = { .struct_size = sizeof(options),
                                                      .flags = served->service ? LAMINA_STORE_BUS : 0,
                                                      .bus = served->address };
        const struct lamina_import_options import = { sizeof(import), .tag = "base", .progress = use_stdio };
        const struct lamina_commit_options commit = { sizeof(commit), .tag = "new", .progress = use_stdio };
        const struct lamina_save_options save = { sizeof(save), .progress = use_stdio };
        const struct lamina_load_options load = { sizeof(load), .progress = use_stdio };
        const struct lamina_mount_options detached = { sizeof(detached), .flags = LAMINA_MOUNT_DETACHED };
        const int tar_fd = tar_begin(), archive_fd = memfd_create("archive", MFD_CLOEXEC);
        lamina_mountpoint *mountpoint = NULL;
        lamina_store *store = NULL;
        lamina_layer *layer = NULL;
        lamina_watch *watch = NULL;
        struct trial trial = { 0 };

        tar_add_file(tar_fd, "file", "text");
        tar_end(tar_fd);

        if (!close_first)
                assert_ok(lamina_store_open(served->scratch->root, &options, &store));
        close_stdio(&trial);
        if (close_first)
                STEP(trial, lamina_store_open(served->scratch->root, &options, &store));

        STEP(trial, lamina_import(store, tar_fd, &import, NULL));
        STEP(trial, lamina_create(store, "web", "base", NULL, &layer));
        STEP(trial, lamina_mount(layer, &detached, &mountpoint));
        STEP(trial, lamina_unmount(mountpoint, 0));
        STEP(trial, lamina_mount(layer, NULL, &mountpoint));
        STEP(trial, lamina_mountpoint_fd(mountpoint));
        STEP(trial, lamina_commit(layer, &commit, NULL, NULL));
        STEP(trial, lamina_save(store, (const char *[]){ "new", NULL }, archive_fd, &save));
        STEP(trial, lseek(archive_fd, 0, SEEK_SET));
        STEP(trial, lamina_load(store, archive_fd, &load));
        STEP(trial, lamina_watch_open(store, &watch));
        STEP(trial, lamina_watch_fd(watch));
        STEP(trial, served->service ? 0 : lamina_store_reap_fd(store));
        STEP(trial, lamina_export_layer(layer, STDOUT_FILENO, NULL) < 0 ? 0 : -1);
        end_trial(&trial);

        lamina_watch_close(watch);
        lamina_store_close(store);
        close(archive_fd);
        close(tar_fd);
}

static void test_closed_before_opening(void **state)
{
        use_everything(*state, true);
}

static void test_closed_after_opening(void **state)
{
        use_everything(*state, false);
}

static bool closes_at_flush;

/* The library calls this one. It stands for another thread's file, which had a low number for a moment. */
__attribute__((visibility("default"))) int fsync(int fd)
{
        if (closes_at_flush)
                close(STDOUT_FILENO);
        closes_at_flush = false;
        return (int) syscall(SYS_fsync, fd);
}

static void test_closed_while_opening(void **state)
{
        const struct scratch *scratch = *state;
        const int saved = dup(STDOUT_FILENO);
        lamina_store *store = NULL;
        char root[128];
        bool is_closed;
        int r;

        (void) snprintf(root, sizeof(root), "%s/new", scratch->directory);
        closes_at_flush = true;
        r = lamina_store_open(root, NULL, &store);
        is_closed = fcntl(STDOUT_FILENO, F_GETFD) < 0;
        lamina_store_close(store);
        dup2(saved, STDOUT_FILENO);
        close(saved);

        assert_ok(r);
        assert_true(is_closed);
        assert_ok(lamina_store_destroy(root));
}

int main(void)
{
        const struct CMUnitTest tests[] = {
                both_paths_test(test_closed_before_opening),
                both_paths_test(test_closed_after_opening),
                scratch_test(test_closed_while_opening),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
