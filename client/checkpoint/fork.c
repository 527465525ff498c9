/* SPDX-License-Identifier: Apache-2.0 */
#include "checkpoint/fork.h"

#include <string.h>

#include "checkpoint/checkpoint.h"
#include "content/init-copy.h"
#include "content/upper.h"
#include "core/handle.h"
#include "core/reap.h"
#include "core/resolve.h"
#include "layer/create.h"
#include "layer/remove.h"
#include "records/labels.h"

struct forks {
        lamina_store *store;
        struct lamina_create_options options;
        struct lamina_label *labels;
        struct init_copy init;
        lamina_layer *top, *image;
        lamina_layer **made;
        size_t n_made;
};

/* Those that are still here are of a fork that has failed. */
static void forks_done(struct forks *forks)
{
        KEEP_ERROR();

        while (forks->n_made > 0) {
                lamina_layer *layer = forks->made[--forks->n_made];

                (void) remove_ref(forks->store, NULL, &(struct lamina_remove_options){ .id = layer->id });
                handle_release(layer);
        }
        free((void *) forks->made);
        free(forks->labels);
        init_copy_done(&forks->init);
        handle_releasep(&forks->image);
        handle_releasep(&forks->top);
}

/* Creating it has the last word. This only keeps the usual mistake from costing a checkpoint. */
static int check_name(lamina_store *store, const char *name)
{
        struct entry rival;
        int r = name_check(name) ?: name_check_hides_no_tag(store, name);

        if (r >= 0 && entry_find(store, SPACE_NAME, store->keyspace, name, &rival) >= 0) {
                reap_entry(store, rival.view.id);
                if (entry_find(store, SPACE_NAME, store->keyspace, name, &rival) >= 0 && entry_shows(&rival))
                        r = error_set(-EEXIST, "a layer or a tag of that name already exists");
        }
        return r < 0 ? error_prefix(r, "cannot create \"%.256s\"", name ?: "") : 0;
}

static int inherit(struct forks *forks, const struct entry *layer, const struct lamina_fork_options *options)
{
        _cleanup_free_ void *labels = NULL;
        size_t size;
        int r;

        forks->options.flags = options->flags;
        if (layer->record.flags & RECORD_VOLATILE)
                forks->options.flags |= LAMINA_CREATE_VOLATILE;
        if (layer->record.flags & RECORD_MEMORY)
                forks->options.flags |= LAMINA_CREATE_MEMORY;
        forks->options.size_limit = layer->record.size_limit;

        r = labels_merge(layer->record.labels, options->labels, options->n_labels, &labels, &size);
        if (r >= 0)
                r = labels_unpack((struct bytes){ labels, size }, &forks->labels, &forks->options.n_labels);
        forks->options.labels = forks->labels;
        return r;
}

static int inherit_init_files(struct forks *forks, const struct entry *layer)
{
        _cleanup_(upper_done) struct upper upper = { 0 };
        int r;

        if (!(layer->record.flags & RECORD_HAS_INIT))
                return 0;

        r = upper_open(forks->store, layer->view.id, &upper)
                    ?: init_copy_read(forks->store, layer->view.id, upper.path, forks->top->id, &forks->init);
        forks->options.init_files = forks->init.files;
        forks->options.n_init_files = forks->init.n;
        return r;
}

static int create_all(struct forks *forks, const char *const *names, size_t n_names)
{
        struct entry image;

        forks->made = (lamina_layer **) calloc(n_names, sizeof(lamina_layer *));
        if (!forks->made)
                return error_oom();
        if (entry_peek(forks->store, forks->image->id, &image) < 0)
                return error_set(-ENOENT, "its checkpoint is gone");

        for (; forks->n_made < n_names; forks->n_made++) {
                const char *name = names[forks->n_made];
                int r = create_layer(forks->store, name, image.record.name, &forks->options,
                                     &forks->made[forks->n_made]);

                if (r < 0)
                        return error_prefix(r, "cannot create \"%.256s\"", name);
        }
        return 0;
}

int fork_layer(lamina_layer *layer, const char *const *names, size_t n_names,
               const struct lamina_fork_options *options, lamina_layer **ret, uint64_t *ret_image_id)
{
        const struct lamina_checkpoint_options checkpoint = { .progress = options->progress,
                                                              .warning = options->warning,
                                                              .userdata = options->userdata };
        _cleanup_(forks_done) struct forks forks = { .store = layer->store };
        ENTRY(entry);
        int r;

        r = entry_load(layer->store, layer->id, &entry) ?: inherit(&forks, &entry, options);
        for (size_t i = 0; r >= 0 && i < n_names; i++)
                r = check_name(layer->store, names[i]);
        if (r >= 0)
                r = checkpoint_take(layer, &checkpoint, &forks.top, &forks.image);
        if (r >= 0)
                r = inherit_init_files(&forks, &entry) ?: create_all(&forks, names, n_names);
        if (r < 0)
                return r;

        for (size_t i = 0; i < n_names; i++)
                if (ret)
                        ret[i] = forks.made[i];
                else
                        handle_release(forks.made[i]);
        forks.n_made = 0;

        if (ret_image_id)
                *ret_image_id = forks.image->id;
        return 0;
}
