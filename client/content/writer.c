/* SPDX-License-Identifier: Apache-2.0 */
#include "content/writer.h"

#include <sys/stat.h>

#include "base/producer.h"
#include "content/arriving-files.h"
#include "content/shared.h"
#include "content/stack.h"
#include "dedup/data-files.h"

struct content_writer {
        lamina_store *store;
        slot_id id;
        int dir_fd;  /* older than all writes, so that a flush through it reports each that was lost */
        int data_fd; /* likewise */
        struct unpack_options options;
        struct unpack *unpack;
};

int content_writer_new(lamina_store *store, slot_id id, slot_id shared_as, struct content_writer **ret)
{
        _cleanup_close_ int fd = directory_make(store, id) ?: directory_open_member(store, id, NULL);
        struct content_writer *writer;

        if (fd < 0)
                return fd;

        writer = malloc(sizeof(*writer));
        if (!writer)
                return error_oom();

        *writer = (struct content_writer){ store, id, TAKE_FD(fd), -EBADF, .options.shared_as = shared_as };
        *ret = writer;
        return 0;
}

void content_writer_freep(struct content_writer **writer)
{
        if (!*writer)
                return;

        unpack_freep(&(*writer)->unpack);
        data_files_freep(&(*writer)->options.data_files);
        closep(&(*writer)->data_fd);
        closep(&(*writer)->dir_fd);
        free(TAKE_PTR(*writer));
}

bool content_writer_is_shared(const struct content_writer *writer)
{
        return writer->options.shared_as != 0;
}

/* Returns a descriptor of the directory to unpack into. */
static int begin_shared(struct content_writer *writer)
{
        const lamina_store *store = writer->store;
        const struct donor_index index = shared_donor_index(store);
        const struct data_files_options options = { .will_flush = writer->options.will_flush,
                                                    .make_room = writer->options.make_room,
                                                    .userdata = writer->options.userdata };
        _cleanup_close_ int fd = -EBADF;
        int r;

        r = directory_make_member(store, DIRECTORY_PATH(store, writer->id, LAYER_SHARED), 0700);
        if (r >= 0)
                r = fd = directory_open_member(store, writer->id, LAYER_SHARED);
        if (r >= 0)
                r = data_files_new(&index, writer->id, &options, &writer->options.data_files);
        if (r >= 0)
                r = writer->data_fd = shared_open_data(store, writer->id);
        return r < 0 ? r : TAKE_FD(fd);
}

static int write_shared(struct content_writer *writer, struct source *source)
{
        _cleanup_close_ int fd = begin_shared(writer);

        return fd < 0 ? fd : unpack_run(fd, source, &writer->options, &writer->unpack);
}

int content_write_outline(struct content_writer *writer, const struct chunked_contents *contents,
                          const struct unpack_options *options)
{
        _cleanup_close_ int fd = -EBADF;
        struct chunked_framing framing;
        int r;

        writer->options = *options;
        writer->options.shared_as = writer->id;
        r = fd = begin_shared(writer);
        for (size_t i = 0; r >= 0 && i < contents->n_files; i++)
                r = data_files_promise(writer->options.data_files, i + 1, &contents->files[i].digest,
                                       contents->files[i].size);
        if (r < 0)
                return r;

        chunked_framing_init(&framing, contents);
        return unpack_outline(fd, &framing.input, contents->n_files, &writer->options, &writer->unpack)
                       ?: arriving_files_create(writer->store, writer->id, contents);
}

int content_write(struct content_writer *writer, struct source *source, const struct unpack_options *options)
{
        const slot_id shared_as = writer->options.shared_as;

        writer->options = *options;
        writer->options.shared_as = shared_as;
        return shared_as != 0 ? write_shared(writer, source)
                              : unpack_run(writer->dir_fd, source, options, &writer->unpack);
}

const struct digest *content_writer_diff_id(const struct content_writer *writer)
{
        return unpack_diff_id(writer->unpack);
}

static int produce(void *userdata, struct sink *sink)
{
        const struct content_writer *writer = userdata;

        return shared_write_tar(writer->store, writer->id, sink);
}

/* Each mount would need a shared layer unpacked if it lies on a directory, and it would then be there twice.
 */
static int become_directory(struct content_writer *writer, const struct lower_trees *lowers,
                            struct unpack_result *result)
{
        const lamina_store *store = writer->store;
        const struct digest diff_id = result->diff_id;
        struct producer *producer = NULL;
        int r;

        unpack_freep(&writer->unpack);
        data_files_freep(&writer->options.data_files);
        writer->options.shared_as = 0;
        writer->options.warning = NULL;

        r = producer_start(produce, writer, &producer);
        if (r >= 0)
                r = unpack_run(writer->dir_fd, producer_source(producer), &writer->options, &writer->unpack);
        producer_freep(&producer);
        if (r >= 0)
                r = unpack_finish(writer->unpack, lowers, result);
        if (r < 0)
                return r;
        if (!digest_equal(&diff_id, &result->diff_id))
                return error_set(-EIO, "its files changed on the disk while it was imported");

        r = tree_remove(writer->dir_fd, LAYER_SHARED, UINT64_MAX)
                    ?: directory_remove_data(store, DIRECTORY_PATH(store, writer->id, NULL), UINT64_MAX);
        return r < 0 ? error_errno(r, "cannot delete its files of the shared form") : 0;
}

int content_writer_finish(struct content_writer *writer, slot_id parent, struct unpack_result *ret)
{
        _cleanup_(stack_done) struct stack stack = { 0 };
        struct lower_trees lowers;
        struct stat st;
        int r;

        r = stack_of_committed(writer->store, parent, &stack);
        if (r < 0)
                return r;

        lowers = (struct lower_trees){ writer->store->layers_fd, stack.paths, stack.n };
        r = unpack_finish(writer->unpack, &lowers, ret);
        if (r < 0 || writer->options.shared_as == 0)
                return r;
        if (writer->options.shared_as != writer->id)
                return shared_offer_new(writer->options.data_files);
        if (stack.n > 0 && stack.shared[0] == 0 && !ret->opaque_root)
                return become_directory(writer, &lowers, ret);

        if (fstat(writer->dir_fd, &st) == 0)
                ret->disk_size += (uint64_t) st.st_blocks * 512;
        return shared_offer_new(writer->options.data_files);
}

int content_writer_flush(struct content_writer *writer, const struct unpack_result *result)
{
        const struct tree_usage usage = { result->disk_size, result->inodes };
        const int r = content_writer_is_shared(writer) ? shared_flush(writer->dir_fd, writer->data_fd, &usage)
                                                       : tree_flush(writer->dir_fd, &usage);

        return r < 0 ? error_errno(r, "cannot flush its files") : 0;
}
