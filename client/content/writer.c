/* SPDX-License-Identifier: Apache-2.0 */
#include "content/writer.h"

#include "base/tree.h"
#include "content/stack.h"
#include "core/directory.h"

struct content_writer {
        lamina_store *store;
        int dir_fd; /* older than all writes, so that a flush through it reports each that was lost */
        struct unpack *unpack;
};

int content_writer_new(lamina_store *store, slot_id id, struct content_writer **ret)
{
        _cleanup_close_ int fd = directory_make(store, id) ?: directory_open_member(store, id, NULL);
        struct content_writer *writer;

        if (fd < 0)
                return fd;

        writer = malloc(sizeof(*writer));
        if (!writer)
                return error_oom();

        *writer = (struct content_writer){ .store = store, .dir_fd = TAKE_FD(fd) };
        *ret = writer;
        return 0;
}

void content_writer_freep(struct content_writer **writer)
{
        if (!*writer)
                return;

        unpack_freep(&(*writer)->unpack);
        closep(&(*writer)->dir_fd);
        free(TAKE_PTR(*writer));
}

int content_write(struct content_writer *writer, struct source *source, const struct unpack_options *options)
{
        return unpack_run(writer->dir_fd, source, options, &writer->unpack);
}

const struct digest *content_writer_diff_id(const struct content_writer *writer)
{
        return unpack_diff_id(writer->unpack);
}

int content_writer_finish(struct content_writer *writer, slot_id parent, struct unpack_result *ret)
{
        _cleanup_(stack_done) struct stack lowers = { 0 };
        int r = stack_of_committed(writer->store, parent, &lowers);

        if (r < 0)
                return r;
        return unpack_finish(writer->unpack,
                             &(struct lower_trees){ writer->store->layers_fd, lowers.paths, lowers.n }, ret);
}

int content_writer_flush(struct content_writer *writer, const struct unpack_result *result)
{
        int r = tree_flush(writer->dir_fd, &(struct tree_usage){ result->disk_size, result->inodes });

        return r < 0 ? error_errno(r, "cannot flush its files") : 0;
}
