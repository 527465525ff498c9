/* SPDX-License-Identifier: Apache-2.0 */
/* Unpacking without a store: its threads, its verification, and user namespaces. ctest-labels: threads */
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/xattr.h>

#include "base/error.h"
#include "base/io.h"
#include "common/buffer.h"
#include "support/test.h"
#include "support/workers.h"
#include "tar/writer.h"
#include "unpack/unpack.h"

struct tar {
        struct sink sink;
        struct buffer bytes;
};

static char warnings[2048];

static int tar_append(struct sink *sink, const void *data, size_t size)
{
        return buffer_append(&((struct tar *) sink)->bytes, data, size) ? 0 : -ENOMEM;
}

static void tar_free(struct tar *tar)
{
        buffer_free(&tar->bytes);
}

#define TAR(name) _cleanup_(tar_free) struct tar name = { .sink.write = tar_append }
#define ADD(tar, content, ...)                                                                               \
        assert_ok(tar_write_entry(&(tar)->sink, &(struct tar_entry){ __VA_ARGS__ }, content))

static void note_warning(void *userdata, const char *message)
{
        (void) userdata;
        (void) snprintf(warnings + strlen(warnings), sizeof(warnings) - strlen(warnings), "%s\n", message);
}

static int enter_scratch(void **state)
{
        char path[] = "/tmp/unpack-XXXXXX";

        (void) state;
        return mkdtemp(path) ? chdir(path) : -1;
}

static int open_new(const char *name)
{
        assert_int_equal(mkdir(name, 0700), 0);
        return open(name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

/* Unpacks into the new directory `name`, on the tree `lower` unless that is NULL, and checks the way back. */
static int unpack_tar(const struct tar *tar, const char *name, const char *lower,
                      struct unpack_options options, struct unpack_result *ret)
{
        _cleanup_close_ int dir_fd = open_new(name), fd = memfd_create("tar", MFD_CLOEXEC);
        _cleanup_(unpack_freep) struct unpack *unpack = NULL;
        struct fd_source source;
        TAR(again);
        int r;

        assert_ok(pwrite_all(fd, tar->bytes.data, tar->bytes.size, 0));
        fd_source_init(&source, fd);
        options.warning = note_warning;
        r = unpack_run(dir_fd, &source.source, &options, &unpack);
        if (r >= 0)
                r = unpack_finish(unpack, &(struct lower_trees){ AT_FDCWD, &lower, lower != NULL }, ret);
        if (r < 0)
                return r;

        assert_ok(reassemble_verify(dir_fd, &ret->diff_id, options.user_xattr));
        assert_ok(reassemble(dir_fd, &again.sink));
        assert_int_equal(again.bytes.size, tar->bytes.size);
        assert_true(memcmp(again.bytes.data, tar->bytes.data, tar->bytes.size) == 0);
        return 0;
}

static void test_sizes_count_what_stays(void **state)
{
        const size_t large = 50 << 20; /* goes round the pipeline's ring twice */
        _cleanup_free_ char *content = malloc(large);
        struct unpack_result result;
        TAR(tar);

        (void) state;
        assert_non_null(content);
        for (size_t i = 0; i < large; i += sizeof(i))
                memcpy(content + i, &i, sizeof(i));

        ADD(&tar, content, .path = "d/large", .mode = S_IFREG | 0644, .size = large);
        ADD(&tar, NULL, .path = "link", .mode = S_IFREG, .hardlink = true, .link = "d/large");
        ADD(&tar, "overwritten", .path = "f", .mode = S_IFREG | 0644, .size = 11);
        ADD(&tar, "new", .path = "f", .mode = S_IFREG | 0644, .size = 3);
        assert_ok(unpack_tar(&tar, "layer", NULL, (struct unpack_options){ .will_flush = true }, &result));
        assert_int_equal(result.size, large + 3);
        assert_int_equal(result.inodes, 4);
        assert_int_equal(result.tar_size, tar.bytes.size);
}

/*
 * Names come again, are linked to and lose their directories while a helper thread may still be making
 * them.
 */
static void test_many_small_files(void **state)
{
        struct unpack_result result;
        char path[64], other[64];
        struct stat st;
        TAR(tar);

        (void) state;
        for (unsigned i = 0; i < 1500; i++) {
                (void) snprintf(path, sizeof(path), "%u/%u", i / 300, i);
                ADD(&tar, path, .path = path, .mode = S_IFREG | 0666, .size = strlen(path), .uid = i,
                    .mtime.tv_sec = i);

                (void) snprintf(other, sizeof(other), "%u/%u", i / 300, i - 20);
                if (i == 280)
                        ADD(&tar, NULL, .path = "link", .mode = S_IFREG, .hardlink = true, .link = other);
                if (i == 580)
                        ADD(&tar, "again", .path = other, .mode = S_IFREG, .size = 5);
                if (i == 899)
                        ADD(&tar, NULL, .path = "2", .mode = S_IFIFO);
        }

        /* This verifies each file's content, mode and owner. */
        assert_ok(unpack_tar(&tar, "layer", NULL, (struct unpack_options){ 0 }, &result));
        assert_int_equal(result.inodes, 1 + 5 + 1200);
        assert_int_equal(stat("layer/fs/link", &st), 0);
        assert_true(st.st_nlink == 2 && st.st_uid == 260 && st.st_mtime == 260 &&
                    (st.st_mode & 0777) == 0666);
        assert_int_equal(stat("layer/fs/1/560", &st), 0);
        assert_int_equal(st.st_uid, 0);
}

static atomic_uint n_syncfs;

int syncfs(int fd)
{
        (void) fd;
        n_syncfs++;
        errno = EIO;
        return -1;
}

static int await_syncfs(void *passed, uint64_t size)
{
        for (int i = 0; *(uint64_t *) passed > (10 << 20) && n_syncfs == 0 && i < 60000; i++)
                usleep(1000);
        *(uint64_t *) passed += size;
        return 0;
}

static void test_flushing_starts_early_and_its_failure_counts(void **state)
{
        static const char quiet_machine[] = "\nDirty: 0 kB\n";
        _cleanup_free_ char *content = calloc(1, 100000);
        uint64_t passed = 0;
        const struct unpack_options options = { .will_flush = true,
                                                .make_room = await_syncfs,
                                                .userdata = &passed };
        struct unpack_result result;
        char path[16];
        TAR(tar);

        (void) state;
        for (unsigned i = 0; i < 120; i++) {
                (void) snprintf(path, sizeof(path), "%u", i);
                ADD(&tar, content, .path = path, .mode = S_IFREG, .size = 100000);
        }

        /* Beside much data of others there would be no syncfs(). */
        assert_int_equal(unshare(CLONE_NEWNS) ?: mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL), 0);
        assert_ok(file_write_flushed(AT_FDCWD, "meminfo", quiet_machine, strlen(quiet_machine)));
        assert_int_equal(mount("meminfo", "/proc/meminfo", NULL, MS_BIND, NULL), 0);
        assert_fails(unpack_tar(&tar, "layer", NULL, options, &result), -EIO, "cannot flush");
        assert_int_equal(umount("/proc/meminfo"), 0);
}

static int cancel_third_call(void *calls, uint64_t done)
{
        (void) done;
        return ++*(int *) calls < 3 ? 0 : -ECANCELED;
}

static void test_stalled_input_can_be_cancelled(void **state)
{
        _cleanup_close_ int dir_fd = open_new("layer");
        struct fd_source source;
        struct unpack *unpack;
        int fds[2], calls = 0;

        (void) state;
        assert_int_equal(pipe(fds), 0);
        fd_source_init(&source, fds[0]);
        assert_fails(unpack_run(dir_fd, &source.source,
                                &(struct unpack_options){ .progress = cancel_third_call, .userdata = &calls },
                                &unpack),
                     -ECANCELED, "cancelled");
        assert_int_equal(calls, 3);
        close(fds[0]);
        close(fds[1]);
}

static int refuse_room(void *userdata, uint64_t size)
{
        (void) userdata;
        return error_set(-ENOSPC, "no room for %u bytes", (unsigned) size);
}

static void test_room_is_asked_for_before_writing(void **state)
{
        struct unpack_result result;
        TAR(tar);

        (void) state;
        ADD(&tar, "text", .path = "f", .mode = S_IFREG, .size = 4);
        assert_fails(
                unpack_tar(&tar, "layer", NULL, (struct unpack_options){ .make_room = refuse_room }, &result),
                -ENOSPC, "no room for 1024 bytes");
        assert_int_equal(access("layer/fs/f", F_OK), -1);
}

static int overwrite(const char *path, off_t offset)
{
        _cleanup_close_ int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0644);

        return pwrite_all(fd, "?", 1, offset);
}

/* Does the damage with that number in the current directory, and returns what verifying must say. */
static const char *damage(unsigned number)
{
        switch (number) {
        case 0:
                return overwrite("fs/d/f", 2) ? "failed" : "\"d/f\": its content has changed";
        case 1:
                return truncate("fs/d/f", 1) ? "failed" : "\"d/f\": it is shorter";
        case 2:
                return truncate("fs/d/f", 99) ? "failed" : "\"d/f\": its type, size";
        case 3:
                return chmod("fs/d/f", 04644) ? "failed" : "\"d/f\": its type, size";
        case 4:
                return removexattr("fs/d/f", "user.note") ? "failed" : "\"d/f\": its type, size";
        case 5:
                return unlink("fs/d/link") ? "failed" : "\"d/link\": it is missing";
        case 6:
                return overwrite("fs/d/extra", 0) ? "failed" : "directory \"d\"";
        case 7:
                return setxattr("fs/d", "trusted.overlay.opaque", "y", 1, 0) ? "failed" : "directory \"d\"";
        case 8:
                return overwrite("tar", 60) ? "failed" : "reassembly record";
        case 9:
                return truncate("tar", 0) ? "failed" : "reassembly record";
        default:
                return NULL;
        }
}

static void test_verifying_names_the_damage(void **state)
{
        const struct tar_xattr note = { "user.note", "x", 1 };
        TAR(tar);

        (void) state;
        ADD(&tar, "hello", .path = "d/f", .mode = S_IFREG | 0644, .size = 5, .xattrs = &note, .n_xattrs = 1);
        ADD(&tar, NULL, .path = "d/link", .mode = S_IFLNK, .link = "f");

        for (unsigned number = 0;; number++) {
                struct unpack_result result;
                const char *cause;

                assert_ok(unpack_tar(&tar, "layer", NULL, (struct unpack_options){ 0 }, &result));
                assert_int_equal(chdir("layer"), 0);
                cause = damage(number);
                if (!cause) {
                        assert_fails(reassemble_verify(AT_FDCWD, &(struct digest){ 0 }, false), -EBADMSG,
                                     "digest");
                        return;
                }
                assert_fails(reassemble_verify(AT_FDCWD, &result.diff_id, false), -EBADMSG, cause);
        }
}

static void assert_status(const char *path, mode_t mode, uid_t uid, gid_t gid)
{
        struct stat st;

        assert_int_equal(lstat(path, &st), 0);
        assert_int_equal(st.st_mode, mode);
        assert_int_equal(st.st_uid, uid);
        assert_int_equal(st.st_gid, gid);
}

static void unpack_rootless(void *userdata, unsigned index)
{
        struct unpack_options options = { .user_xattr = true };
        struct unpack_result result;
        char value;
        TAR(base);
        TAR(tar);

        (void) userdata;
        (void) index;
        if (unshare(CLONE_NEWUSER) < 0)
                test_fail("cannot make a user namespace: %s", strerror(errno));
        (void) raise(SIGSTOP);
        assert_int_equal(setgid(0) | setuid(0), 0);

        ADD(&base, "x", .path = "d/old", .mode = S_IFREG, .size = 1, .uid = 5, .gid = 6);
        ADD(&base, NULL, .path = "gone", .mode = S_IFREG);
        ADD(&base, NULL, .path = "null", .mode = S_IFREG);
        assert_ok(unpack_tar(&base, "base", NULL, options, &result));
        assert_status("base/fs/d/old", S_IFREG, 5, 6);

        ADD(&tar, NULL, .path = "d/.wh..wh..opq", .mode = S_IFREG);
        ADD(&tar, NULL, .path = ".wh.gone", .mode = S_IFREG);
        ADD(&tar, NULL, .path = "null", .mode = S_IFCHR | 0666, .device = makedev(1, 3));
        ADD(&tar, NULL, .path = "zero", .mode = S_IFCHR | 0666, .device = makedev(1, 5));
        ADD(&tar, NULL, .path = "also-zero", .mode = S_IFREG, .hardlink = true, .link = "zero");
        ADD(&tar, "x", .path = "far", .mode = S_IFREG | 06755, .size = 1, .uid = 70000, .gid = 6);
        assert_fails(unpack_tar(&tar, "refused", "base/fs", options, &result), -EINVAL,
                     "\"far\": its owner 70000:6");

        options.squash_owners = true;
        assert_ok(unpack_tar(&tar, "layer", "base/fs", options, &result));
        assert_string_equal(warnings,
                            "left out devices, which only the host's root can make: \"null\", and 1 more\n");
        assert_status("layer/fs/far", S_IFREG | 02755, 0, 6);
        assert_status("layer/fs/gone", S_IFCHR, 0, 0);
        assert_status("layer/fs/null", S_IFCHR, 0, 0);
        assert_int_equal(access("layer/fs/zero", F_OK), -1);
        assert_int_equal(getxattr("layer/fs/d", "user.overlay.opaque", &value, 1), 1);
        assert_int_equal(value, 'y');
}

static void test_in_a_user_namespace(void **state)
{
        static const char map[] = "0 100000 1000\n";
        const char *sanitizers = getenv("LAMINA_TEST_SANITIZE");
        pid_t pid;

        (void) state;
        /* A process with threads cannot make a user namespace, and ThreadSanitizer always has one. */
        if (sanitizers && strstr(sanitizers, "thread"))
                skip();

        assert_int_equal(chown(".", 100000, 100000), 0);
        pid = child_start(unpack_rootless, NULL, 0);
        child_await_stop(pid);

        for (const char *kind = "ug"; *kind; kind++) {
                _cleanup_close_ int fd = -EBADF;
                char path[64];

                (void) snprintf(path, sizeof(path), "/proc/%d/%cid_map", (int) pid, *kind);
                fd = open(path, O_WRONLY | O_CLOEXEC);
                assert_ok(write_all(fd, map, strlen(map)));
        }
        assert_int_equal(kill(pid, SIGCONT), 0);
        child_join(pid);
}

int main(void)
{
        const struct CMUnitTest tests[] = {
                cmocka_unit_test_setup(test_sizes_count_what_stays, enter_scratch),
                cmocka_unit_test_setup(test_many_small_files, enter_scratch),
                cmocka_unit_test_setup(test_flushing_starts_early_and_its_failure_counts, enter_scratch),
                cmocka_unit_test_setup(test_stalled_input_can_be_cancelled, enter_scratch),
                cmocka_unit_test_setup(test_room_is_asked_for_before_writing, enter_scratch),
                cmocka_unit_test_setup(test_verifying_names_the_damage, enter_scratch),
                cmocka_unit_test_setup(test_in_a_user_namespace, enter_scratch),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
