/* SPDX-License-Identifier: Apache-2.0 */
#include "overlay/legacy.h"

#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include "base/thread.h"
#include "shm/crash.h"

struct job {
        const lamina_store *store;
        const struct overlay *overlay;
        const char *options;
        int result;
};

static int format_options(const lamina_store *store, const struct overlay *overlay, char **ret)
{
        size_t size;
        FILE *stream = open_memstream(ret, &size);

        if (!stream)
                return error_oom();

        (void) fputs(store->rootless ? "userxattr,redirect_dir=nofollow" : "redirect_dir=off", stream);
        (void) fputs(",index=off,metacopy=off", stream);
        if (overlay->selinux_label)
                (void) fprintf(stream, ",context=\"%s\"", overlay->selinux_label);
        if (overlay->upper)
                (void) fprintf(stream, ",upperdir=%s,workdir=%s", overlay->upper, overlay->work);
        if (overlay->is_volatile)
                (void) fputs(",volatile", stream);
        for (size_t i = 0; i < overlay->lowers->n; i++)
                (void) fprintf(stream, "%s%s", i == 0 ? ",lowerdir=" : ":", overlay->lowers->paths[i]);

        if (fclose(stream) != 0)
                return error_oom();
        if (size >= (size_t) getpagesize())
                return error_set(
                        -E2BIG,
                        "its %zu layers do not fit in one page of mount options (Linux 6.8 lifts this "
                        "limit)",
                        overlay->lowers->n);
        return 0;
}

static int mount_and_detach(const struct job *job)
{
        const char *scratch = job->overlay->scratch;
        int r;

        /* The paths are short because they are relative, so this thread needs a working directory of its own.
         */
        if (unshare(CLONE_FS) < 0 || chdir(OVERLAY_PATH(job->store, ".")) < 0 ||
            (mkdir(scratch, 0700) < 0 && errno != EEXIST))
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
        return r;
}

static void *work(void *argument)
{
        struct job *job = argument;

        job->result = mount_and_detach(job);
        return NULL;
}

int legacy_create(const lamina_store *store, const struct overlay *overlay)
{
        _cleanup_free_ char *options = NULL;
        struct job job = { store, overlay, NULL, 0 };
        pthread_t thread;
        int r;

        r = format_options(store, overlay, &options);
        if (r < 0)
                return r;
        job.options = options;

        r = thread_start(&thread, work, &job);
        if (r < 0)
                return r;
        pthread_join(thread, NULL);

        return job.result < 0 ? error_errno(job.result, "overlayfs refuses it (the kernel's log may say why)")
                              : job.result;
}
