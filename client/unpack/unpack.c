/* SPDX-License-Identifier: Apache-2.0 */
#include "unpack/unpack.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/stat.h>

#include "shm/crash.h"
#include "unpack/extract.h"
#include "unpack/pipeline.h"

/* An input that drives the early flush, and asks for room on the disk before it passes anything on. */
struct gate {
        struct tar_input input;
        struct tar_input *from;
        struct unpack *unpack;
        uint64_t passed;
};

static ssize_t gate_next(struct tar_input *input, const void **ret)
{
        struct gate *gate = (struct gate *) input;
        const struct builder *builder = &gate->unpack->builder;
        const struct unpack_options *options = &builder->options;
        ssize_t n;
        int r;

        if (options->will_flush)
                early_flush_advance(&gate->unpack->early_flush,
                                    &(struct tree_usage){ gate->passed, builder->inodes });

        n = gate->from->next(gate->from, ret);
        if (n <= 0)
                return n;

        gate->passed += n;
        r = options->make_room ? options->make_room(options->userdata, n) : 0;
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
        struct gate gate = { { gate_next }, input, unpack, 0 };
        int r;

        /* A umask of its own saves this thread a chmod for each file, and leaves the program's alone. */
        unpack->builder.no_umask = unshare(CLONE_FS) == 0;
        if (unpack->builder.no_umask)
                umask(0);

        r = extract(unpack, &gate.input);
        unpack->builder.no_umask = false;
        return r;
}

static int unpack_new(int dir_fd, const struct unpack_options *options, struct unpack **ret)
{
        _cleanup_(unpack_freep) struct unpack *unpack = calloc(1, sizeof(*unpack));
        int r;

        if (!unpack)
                return error_oom();

        unpack->builder.root_fd = unpack->builder.open_directory_fd = -EBADF;
        unpack->layer_fd = fcntl(dir_fd, F_DUPFD_CLOEXEC, 3);
        if (unpack->layer_fd < 0)
                return error_errno(-errno, "cannot hold the layer's directory");

        early_flush_init(&unpack->early_flush, unpack->layer_fd);
        r = builder_init(&unpack->builder, unpack->layer_fd, options);
        if (r >= 0)
                r = nodes_init(&unpack->tree);
        if (r >= 0)
                r = nodes_init(&unpack->lower_targets);
        if (r >= 0)
                r = reassembly_writer_new(dir_fd, &unpack->record);
        if (r >= 0)
                *ret = TAKE_PTR(unpack);
        return r;
}

int unpack_run(int dir_fd, struct source *source, const struct unpack_options *options, struct unpack **ret)
{
        _cleanup_(unpack_freep) struct unpack *unpack = NULL;
        int r;

        r = unpack_new(dir_fd, options, &unpack);
        if (r >= 0)
                r = pipeline_run(&(struct pipeline_job){ source, consume, tick, unpack }, &unpack->diff_id);
        if (r < 0)
                return r;

        CRASH_POINT("unpack-extracted");
        *ret = TAKE_PTR(unpack);
        return 0;
}

int unpack_outline(int dir_fd, struct tar_input *input, uint64_t n_files,
                   const struct unpack_options *options, struct unpack **ret)
{
        _cleanup_(unpack_freep) struct unpack *unpack = NULL;
        int r;

        r = unpack_new(dir_fd, options, &unpack);
        if (r < 0)
                return r;

        unpack->is_outline = true;
        r = extract(unpack, input);
        if (r < 0)
                return r;
        if (unpack->builder.n_files != n_files)
                return error_set(-EOPNOTSUPP, "it has content that is no file's, as in a whiteout");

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

        (void) early_flush_end(&(*unpack)->early_flush);
        reassembly_writer_freep(&(*unpack)->record);
        nodes_free(&(*unpack)->lower_targets);
        nodes_free(&(*unpack)->tree);
        builder_free(&(*unpack)->builder);
        closep(&(*unpack)->layer_fd);
        free(TAKE_PTR(*unpack));
}
