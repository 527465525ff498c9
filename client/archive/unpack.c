/* SPDX-License-Identifier: Apache-2.0 */
#include "archive/unpack.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/stat.h>

#include "archive/extract.h"
#include "archive/pipeline.h"
#include "shm/crash.h"

/* An input that asks for room on the disk before it passes anything on. */
struct gate {
        struct tar_input input;
        struct tar_input *from;
        const struct unpack_options *options;
};

static ssize_t gate_next(struct tar_input *input, const void **ret)
{
        const struct gate *gate = (const struct gate *) input;
        const ssize_t n = gate->from->next(gate->from, ret);
        const int r = n > 0 ? gate->options->make_room(gate->options->userdata, n) : 0;

        return r < 0 ? r : n;
}

int unpack_report(const struct unpack *unpack)
{
        const struct unpack_options *options = &unpack->builder.options;
        int r = options->progress ? options->progress(options->userdata, unpack->source_size) : 0;

        return r == -ECANCELED ? error_set(r, "cancelled") : r;
}

static int tick(void *userdata, uint64_t done)
{
        struct unpack *unpack = userdata;

        unpack->source_size = done;
        return unpack_report(unpack);
}

static int consume(void *userdata, struct tar_input *input)
{
        struct unpack *unpack = userdata;
        struct gate gate = { { gate_next }, input, &unpack->builder.options };
        int r;

        /* With a umask of its own this thread saves a chmod for each file, and the program's stays as it is.
         */
        unpack->builder.no_umask = unshare(CLONE_FS) == 0;
        if (unpack->builder.no_umask)
                umask(0);

        r = extract(unpack, gate.options->make_room ? &gate.input : input);
        unpack->builder.no_umask = false;
        return r;
}

int unpack_run(int dir_fd, struct source *source, const struct unpack_options *options, struct unpack **ret)
{
        _cleanup_(unpack_freep) struct unpack *unpack = calloc(1, sizeof(*unpack));
        const struct pipeline_job job = { source, consume, tick, unpack };
        int r;

        if (!unpack)
                return error_oom();

        unpack->builder.root_fd = unpack->builder.open_directory_fd = -EBADF;
        unpack->layer_fd = fcntl(dir_fd, F_DUPFD_CLOEXEC, 3);
        if (unpack->layer_fd < 0)
                return error_errno(-errno, "cannot hold the layer's directory");

        r = builder_init(&unpack->builder, unpack->layer_fd, options);
        if (r >= 0)
                r = tree_init(&unpack->tree);
        if (r >= 0)
                r = tree_init(&unpack->lower_targets);
        if (r >= 0)
                r = item_writer_new(dir_fd, &unpack->record);
        if (r >= 0)
                r = pipeline_run(&job, &unpack->diff_id);
        if (r < 0)
                return r;

        CRASH_POINT("unpack-extracted");
        *ret = TAKE_PTR(unpack);
        return 0;
}

const struct digest *unpack_diff_id(const struct unpack *unpack)
{
        return &unpack->diff_id;
}

void unpack_freep(struct unpack **unpack)
{
        if (!*unpack)
                return;

        item_writer_freep(&(*unpack)->record);
        tree_free(&(*unpack)->lower_targets);
        tree_free(&(*unpack)->tree);
        builder_free(&(*unpack)->builder);
        closep(&(*unpack)->layer_fd);
        free(TAKE_PTR(*unpack));
}
