/* SPDX-License-Identifier: Apache-2.0 */
#include "kernel/overlay-legacy.h"

#include <fcntl.h>
#include <lamina.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include "base/error.h"
#include "base/thread.h"
#include "shm/crash.h"

struct job {
        const struct overlay *overlay;
        char *options;
        int lower_fds[LAMINA_DEPTH_MAX]; /* where even relative paths are too long, these are its names */
        size_t n_lower_fds;
        int result;
};

static void job_done(struct job *job)
{
        while (job->n_lower_fds > 0)
                close(job->lower_fds[--job->n_lower_fds]);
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
                if (job->n_lower_fds > 0)
                        (void) fprintf(stream, "%d", job->lower_fds[i]);
                else
                        (void) fputs(overlay->lowers[i], stream);
        }

        if (fclose(stream) != 0)
                return error_oom();
        return size < (size_t) getpagesize() ? 0 : -E2BIG;
}

static int name_by_descriptors(struct job *job)
{
        const struct overlay *overlay = job->overlay;
        int r;

        for (size_t i = 0; i < overlay->n_lowers; i++) {
                int fd = open(OVERLAY_TREE_PATH(overlay, overlay->lowers[i]),
                              O_PATH | O_DIRECTORY | O_CLOEXEC);

                if (fd < 0)
                        return error_errno(-errno, "cannot open each of its %zu layers", overlay->n_lowers);
                job->lower_fds[job->n_lower_fds++] = fd;
        }

        r = format_options(job);
        if (r == -E2BIG)
                return error_set(
                        r,
                        "its %zu layers do not fit in one page of mount options (Linux 6.8 lifts this limit)",
                        overlay->n_lowers);
        return r;
}

static int mount_and_detach(const struct job *job)
{
        const char *from = job->n_lower_fds > 0 ? "/proc/self/fd" : OVERLAY_TREE_PATH(job->overlay, ".");
        const char *scratch = OVERLAY_PATH(job->overlay->home, job->overlay->scratch);
        int r;

        /* Relative paths are short, but need a thread with a working directory of its own. */
        if (unshare(CLONE_FS) < 0 || chdir(from) < 0 || (mkdir(scratch, 0700) < 0 && errno != EEXIST))
                return -errno;

        /* Whoever died here before has left its mount. */
        while (umount2(scratch, MNT_DETACH | UMOUNT_NOFOLLOW) == 0)
                continue;

        r = mount(job->overlay->source, scratch, "overlay", 0, job->options) < 0 ? -errno : 0;
        if (r >= 0) {
                CRASH_POINT("legacy-mounted");
                r = open_tree(AT_FDCWD, scratch, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC);
                r = r < 0 ? -errno : r;
                (void) umount2(scratch, MNT_DETACH | UMOUNT_NOFOLLOW);
        }

        (void) rmdir(scratch);

        /* The thread's directory outlasts a join by a moment, and would keep a mount busy. */
        (void) !chdir("/");
        return r;
}

static void *work(void *argument)
{
        struct job *job = argument;

        job->result = mount_and_detach(job);
        return NULL;
}

int overlay_legacy_create(const struct overlay *overlay)
{
        _cleanup_(job_done) struct job job = { .overlay = overlay };
        pthread_t thread;
        int r;

        r = format_options(&job);
        if (r == -E2BIG)
                r = name_by_descriptors(&job);
        if (r >= 0)
                r = thread_start(&thread, work, &job);
        if (r < 0)
                return r;
        pthread_join(thread, NULL);

        return job.result < 0 ? error_errno(job.result, "overlayfs refuses it (the kernel's log may say why)")
                              : job.result;
}
