/* SPDX-License-Identifier: Apache-2.0 */
#include "kernel/overlay-legacy.h"

#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/utsname.h>

#include "base/error.h"
#include "base/thread.h"
#include "records/format.h"
#include "shm/crash.h"

struct job {
        const struct overlay *overlay;
        char *options;
        int links_fd; /* where even relative paths are too long, a directory of short names */
        int result;
        bool has_place; /* so a failure is overlayfs's */
};

static void job_done(struct job *job)
{
        closep(&job->links_fd);
        free(job->options);
}

/* -E2BIG, with no message, if they do not fit in a page. */
static int format_options(struct job *job)
{
        const struct overlay *overlay = job->overlay;
        FILE *stream;
        size_t size;

        free(TAKE_PTR(job->options));
        stream = open_memstream(&job->options, &size);
        if (!stream)
                return error_oom();

        (void) fputs(overlay->home.user_xattr ? "userxattr,redirect_dir=nofollow" : "redirect_dir=off",
                     stream);
        (void) fputs(",index=off,metacopy=off", stream);
        if (overlay->selinux_label)
                (void) fprintf(stream, ",context=\"%s\"", overlay->selinux_label);
        if (overlay->upper)
                (void) fprintf(stream, ",upperdir=%s,workdir=%s", OVERLAY_TREE_PATH(overlay, overlay->upper),
                               OVERLAY_TREE_PATH(overlay, overlay->work));
        if (overlay->is_volatile)
                (void) fputs(",volatile", stream);

        for (size_t i = 0; i < overlay->n_lowers; i++) {
                (void) fputs(i == 0 ? ",lowerdir=" : ":", stream);
                if (job->links_fd >= 0)
                        (void) fprintf(stream, "%zu", i);
                else
                        (void) fputs(overlay->lowers[i], stream);
        }

        if (fclose(stream) != 0)
                return error_oom();
        return size < (size_t) getpagesize() ? 0 : -E2BIG;
}

/* Makes a symbolic link to each layer, on a tmpfs that is attached nowhere and so ends with us. */
static int name_by_links(struct job *job)
{
        const struct overlay *overlay = job->overlay;
        _cleanup_close_ int fs_fd = fsopen("tmpfs", FSOPEN_CLOEXEC);
        int r;

        if (fs_fd >= 0 && fsconfig(fs_fd, FSCONFIG_CMD_CREATE, NULL, NULL, 0) == 0)
                job->links_fd = fsmount(fs_fd, FSMOUNT_CLOEXEC, 0);
        if (job->links_fd < 0)
                return error_errno(-errno, "cannot make a tmpfs for the names of its layers");

        for (size_t i = 0; i < overlay->n_lowers; i++) {
                char name[24];

                (void) snprintf(name, sizeof(name), "%zu", i);
                if (symlinkat(OVERLAY_TREE_PATH(overlay, overlay->lowers[i]), job->links_fd, name) < 0)
                        return error_errno(-errno, "cannot name each of its %zu layers", overlay->n_lowers);
        }

        r = format_options(job);
        if (r == -E2BIG)
                return error_set(
                        r,
                        "its %zu layers do not fit in one page of mount options (Linux 6.8 lifts this limit)",
                        overlay->n_lowers);
        return r;
}

static int mount_and_detach(const struct job *job, const char *place)
{
        int r;

        if (mount(job->overlay->source, place, "overlay", 0, job->options) < 0)
                return -errno;
        CRASH_POINT("legacy-mounted");

        r = open_tree(AT_FDCWD, place, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC);
        r = r < 0 ? -errno : r;
        (void) umount2(place, MNT_DETACH | UMOUNT_NOFOLLOW);
        return r;
}

/*
 * For a disk that has no room for a directory. In a namespace that ends with this thread, one that exists can
 * be covered unseen. But that copies every mount, and overlayfs then refuses paths through our descriptors.
 */
static int mount_unseen(const struct job *job)
{
        if (unshare(CLONE_NEWNS) < 0 || mount(NULL, "/", NULL, MS_REC | MS_SLAVE, NULL) < 0)
                return -errno;
        return mount_and_detach(job, OVERLAY_PATH(job->overlay->home, EMPTY_TREE_PATH));
}

static int mount_somewhere(struct job *job)
{
        const char *scratch = OVERLAY_PATH(job->overlay->home, job->overlay->scratch);
        int r;

        if (mkdir(scratch, 0700) < 0 && errno != EEXIST) {
                const int cause = -errno;

                r = cause == -ENOSPC || cause == -EDQUOT ? mount_unseen(job) : cause;
                return r < 0 ? cause : r;
        }
        job->has_place = true;

        /* Whoever died here before has left its mount. */
        while (umount2(scratch, MNT_DETACH | UMOUNT_NOFOLLOW) == 0)
                continue;

        r = mount_and_detach(job, scratch);
        (void) rmdir(scratch);
        return r;
}

static void *work(void *argument)
{
        struct job *job = argument;

        /* Relative paths are short, but need a thread with a working directory of its own. */
        if (unshare(CLONE_FS) < 0 ||
            (job->links_fd >= 0 ? fchdir(job->links_fd) : chdir(OVERLAY_TREE_PATH(job->overlay, "."))) < 0) {
                job->result = -errno;
                return NULL;
        }

        job->result = mount_somewhere(job);

        /* The thread's directory outlasts a join by a moment, and would keep a mount busy. */
        (void) !chdir("/");
        return NULL;
}

/* The version only explains a refusal. It predicts none, since RHEL's 5.14 has much of what came later. */
static int explain(const struct overlay *overlay, int code)
{
        struct utsname system;

        /* An id map is what takes another mount of layers/. */
        if (code == -EINVAL && overlay->layers && uname(&system) == 0 &&
            strverscmp(system.release, "5.19") < 0)
                return error_set(
                        -EOPNOTSUPP,
                        "overlayfs takes an id map only from Linux 5.19 on, and this is %s (upgrade the "
                        "kernel, or mount it without one)",
                        system.release);
        return error_errno(code, "overlayfs refuses it (the kernel's log may say why)");
}

int overlay_legacy_create(const struct overlay *overlay)
{
        _cleanup_(job_done) struct job job = { .overlay = overlay, .links_fd = -EBADF };
        pthread_t thread;
        int r;

        r = format_options(&job);
        if (r == -E2BIG)
                r = name_by_links(&job);
        if (r >= 0)
                r = thread_start(&thread, work, &job);
        if (r < 0)
                return r;
        pthread_join(thread, NULL);

        if (job.result < 0 && !job.has_place)
                return error_errno(job.result, "cannot make a directory in the store to mount it on");
        return job.result < 0 ? explain(overlay, job.result) : job.result;
}
