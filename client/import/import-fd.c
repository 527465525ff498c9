/* SPDX-License-Identifier: Apache-2.0 */
/* One layer from a descriptor, onto a parent given by ref, with an optional tag. */
#include <sys/stat.h>

#include "core/handle.h"
#include "import/import.h"
#include "layer/image.h"
#include "layer/tag.h"

struct input {
        struct source *source;
        lamina_layer *parent;
};

static int open_source(void *userdata, struct source **ret)
{
        *ret = ((struct input *) userdata)->source;
        return 0;
}

static int get_parent(void *userdata, lamina_layer **ret)
{
        *ret = ((struct input *) userdata)->parent;
        return 0;
}

static int measure_input(int fd, uint64_t *ret)
{
        struct stat st;
        off_t position;

        if (fstat(fd, &st) < 0)
                return error_errno(-errno, "cannot read the input");
        if (S_ISDIR(st.st_mode))
                return error_set(-EISDIR, "the input is a directory, not a tar");

        position = S_ISREG(st.st_mode) ? lseek(fd, 0, SEEK_CUR) : -1;
        *ret = position >= 0 && position < st.st_size ? st.st_size - position : 0;
        return 0;
}

static int hold_parent(lamina_store *store, const char *ref, lamina_layer **ret, struct digest *ret_chain_id)
{
        int r = handle_get(store, ref, ret);

        if (r < 0)
                return r == -ENOENT ? error_prefix(r, "unknown parent") : r;
        if (!digest_parse((*ret)->chain_id, ret_chain_id))
                return error_set(-EINVAL, "its parent \"%s\" has no ChainID (commit it first)", ref);
        return 0;
}

int import_source(lamina_store *store, struct source *source, uint64_t total,
                  const struct lamina_import_options *options, lamina_layer **ret)
{
        _cleanup_handle_ lamina_layer *parent = NULL, *layer = NULL, *image = NULL;
        struct digest diff_id, parent_chain_id;
        struct input input = { .source = source };
        struct import_request request = {
                .flags = options->flags | (options->tag ? LAMINA_IMPORT_EPHEMERAL : 0),
                .labels = options->labels,
                .n_labels = options->n_labels,
                .max_size = options->max_size,
                .total = total,
                .diff_id = options->diff_id ? &diff_id : NULL,
                .parent_chain_id = options->parent ? &parent_chain_id : NULL,
                .open_source = open_source,
                .get_parent = get_parent,
                .userdata = &input,
                .progress = options->progress,
                .warning = options->warning,
                .report_userdata = options->userdata,
        };
        int r;

        if (options->diff_id && !digest_parse(options->diff_id, &diff_id))
                return error_set(-EINVAL, "the expected DiffID \"%.128s\" is not \"sha256:\" and 64 digits",
                                 options->diff_id);

        r = options->tag ? tag_check_usable(store, options->tag) : 0;
        if (r >= 0 && options->parent)
                r = hold_parent(store, options->parent, &parent, &parent_chain_id);
        if (r < 0)
                return r;

        input.parent = parent;

        r = import_layer(store, &request, &layer);
        if (r >= 0 && options->tag)
                r = image_add(store, layer, NULL, 0, false, &image);
        if (r >= 0 && options->tag)
                r = tag_set(store, image->id, options->tag);
        return r < 0 ? r : handle_give(&layer, ret);
}

int import_fd(lamina_store *store, int fd, const struct lamina_import_options *options, lamina_layer **ret)
{
        struct fd_source input;
        uint64_t total = 0;

        fd_source_init(&input, fd);
        return measure_input(fd, &total) ?: import_source(store, &input.source, total, options, ret);
}
