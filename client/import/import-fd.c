/* SPDX-License-Identifier: Apache-2.0 */
/* One layer from a descriptor, onto a parent given by ref, with an optional tag. */
#include <sys/stat.h>

#include "content/arriving.h"
#include "core/handle.h"
#include "import/import.h"
#include "layer/base-image.h"
#include "layer/image.h"
#include "layer/label-ref.h"
#include "layer/tag.h"

struct input {
        struct source *source;
        lamina_layer *parent;
};

struct parent {
        lamina_layer *layer; /* NULL for none, and for an image without layers */
        struct digest chain_id;
        bool is_image; /* as it was named */
        struct base_note note;
        lamina_layer *image;
        char *config;
        size_t config_size;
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

static void parent_done(struct parent *parent)
{
        handle_releasep(&parent->image);
        handle_releasep(&parent->layer);
        free(parent->config);
}

static int hold_parent(lamina_store *store, const char *ref, struct parent *parent)
{
        struct resolved found;
        int r;

        do {
                handle_releasep(&parent->image);
                r = resolve(store, ref, &found);
                if (r < 0)
                        return r == -ENOENT ? error_prefix(r, "unknown parent") : r;

                parent->is_image = found.image != 0;
                parent->note = base_image_choose(store, &found);
                r = parent->note.image ? handle_take(store, parent->note.image, HOLD_HIDDEN, &parent->image)
                                       : 0;
                if (r >= 0 && found.layer != 0)
                        r = handle_take(store, found.layer, found.image ? HOLD_HIDDEN : HOLD_VISIBLE,
                                        &parent->layer);
        } while (r == -ENOENT);

        if (r >= 0 && parent->layer && !digest_parse(parent->layer->chain_id, &parent->chain_id))
                return arriving_refuse_stand_in(store, found.layer)
                               ?: error_set(-EINVAL, "its parent \"%s\" has no ChainID (commit it first)",
                                            ref);
        return r;
}

static int read_parent_config(lamina_store *store, const char *ref, struct parent *parent)
{
        int r = parent->image
                        ? image_read_config(store, parent->image->id, &parent->config, &parent->config_size)
                        : base_config_read(store, parent->layer->id, &parent->config, &parent->config_size);

        return r < 0 ? error_prefix(r, "its parent \"%s\"", ref) : 0;
}

/* Gives the parent's settings to the tag's image, or notes them for an image that is made later. */
static int inherit(lamina_store *store, lamina_layer *layer, const struct parent *parent,
                   const struct lamina_import_options *options)
{
        _cleanup_handle_ lamina_layer *image = NULL;
        int r;

        if (options->tag) {
                r = image_derive(store, layer, (struct bytes){ parent->config, parent->config_size }, &image);
                if (r >= 0)
                        r = label_keep_image(store, image->id, options->labels, options->n_labels);
                if (r >= 0)
                        r = tag_set(store, image->id, options->tag);
                return r < 0 ? r : label_keep_tag(store, options->tag, options->labels, options->n_labels);
        }

        /* This is how the layers of an image with a config of its own come in. */
        if (!parent->is_image && (options->flags & LAMINA_IMPORT_EPHEMERAL))
                return 0;
        return base_image_note(store, layer->id, parent->note);
}

int import_source(lamina_store *store, struct source *source, uint64_t total,
                  const struct lamina_import_options *options, lamina_layer **ret)
{
        _cleanup_(parent_done) struct parent parent = { 0 };
        _cleanup_handle_ lamina_layer *layer = NULL;
        _cleanup_free_ struct lamina_label *labels = NULL;
        struct digest diff_id;
        struct input input = { .source = source };
        struct import_request request = {
                .flags = options->flags | (options->tag ? LAMINA_IMPORT_EPHEMERAL : 0),
                .labels = options->labels,
                .n_labels = options->n_labels,
                .max_size = options->max_size,
                .total = total,
                .diff_id = options->diff_id ? &diff_id : NULL,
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

        r = options->tag ? tag_check(store, options->tag, NULL)
                                   ?: label_leave_out_keep(&request.labels, &request.n_labels, &labels)
                         : 0;
        if (r >= 0 && options->parent)
                r = hold_parent(store, options->parent, &parent);
        if (r >= 0 && options->parent && options->tag)
                r = read_parent_config(store, options->parent, &parent);
        if (r < 0)
                return r;

        input.parent = parent.layer;
        request.parent_chain_id = parent.layer ? &parent.chain_id : NULL;

        r = import_layer(store, &request, &layer);
        if (r >= 0)
                r = inherit(store, layer, &parent, options);
        return r < 0 ? r : handle_give(&layer, ret);
}

int import_fd(lamina_store *store, int fd, const struct lamina_import_options *options, lamina_layer **ret)
{
        struct fd_source input;
        uint64_t total = 0;

        fd_source_init(&input, fd);
        return measure_input(fd, &total) ?: import_source(store, &input.source, total, options, ret);
}
