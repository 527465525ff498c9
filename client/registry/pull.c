/* SPDX-License-Identifier: Apache-2.0 */
/* A registry as the origin of an image's blobs. Unpacking them is the same as for an archive. */
#include "registry/pull.h"

#include <string.h>
#include <sys/param.h>

#include "api/transfer.h"
#include "base/sized.h"
#include "common/closed-stdio.h"
#include "image/bounds.h"
#include "image/choose-platform.h"
#include "image/install.h"
#include "layer/tag.h"
#include "registry/download.h"
#include "registry/partial.h"
#include "registry/streaming.h"
#include "shm/crash.h"

struct memory_reader {
        struct blob_reader reader;
        char *data;
        size_t offset;
};

static ssize_t memory_read(struct source *source, void *buffer, size_t size)
{
        struct memory_reader *memory = (struct memory_reader *) source;
        size_t n = MIN(size, memory->reader.size - memory->offset);

        memcpy(buffer, memory->data + memory->offset, n);
        memory->offset += n;
        return (ssize_t) n;
}

static void memory_free(struct blob_reader *reader)
{
        free(((struct memory_reader *) reader)->data);
        free(reader);
}

static int read_stored(lamina_store *store, const struct blob *blob, char **ret, size_t *ret_size)
{
        struct lamina_image_info info = { .struct_size = sizeof(info) };
        _cleanup_free_ char *config = NULL;
        struct digest found;
        int r;

        if (blob->kind == BLOB_MANIFEST)
                return lamina_image_manifest(store, DIGEST_TEXT(&blob->digest), ret, ret_size);

        r = lamina_image_stat(store, DIGEST_TEXT(&blob->digest), &info);
        if (r >= 0)
                r = lamina_image_config(store, info.id, &config, ret_size);
        if (r >= 0)
                r = digest_compute(config, *ret_size, &found);
        if (r < 0)
                return r;

        /* A pull is how a damaged config is replaced. */
        if (!digest_equal(&found, &blob->digest))
                return -EBADMSG;

        *ret = TAKE_PTR(config);
        return 0;
}

/* So that no index, manifest or config that the store has costs a request. */
static bool open_stored(lamina_store *store, const struct blob *blob, struct blob_reader **ret)
{
        _cleanup_free_ struct memory_reader *memory = calloc(1, sizeof(*memory));
        size_t size = 0;

        if (!memory || read_stored(store, blob, &memory->data, &size) < 0)
                return false;

        memory->reader =
                (struct blob_reader){ .source.read = memory_read, .size = size, .free = memory_free };
        *ret = &TAKE_PTR(memory)->reader;
        return true;
}

static int puller_open(struct origin *origin, const struct blob *blob, struct blob_reader **ret)
{
        const struct puller *puller = (struct puller *) origin;
        struct blob copy = *blob;

        if (blob->kind != BLOB_LAYER && open_stored(puller->store, blob, ret))
                return 0;
        return download_open(puller->endpoints, DIGEST_TEXT(&blob->digest), &copy, ret);
}

static int puller_open_partial(struct origin *origin, const struct manifest_layer *layer,
                               struct blob_reader **ret)
{
        const struct puller *puller = (struct puller *) origin;

        return partial_open(puller->store, puller->endpoints, layer, ret);
}

/*
 * Docker Hub counts each GET of a manifest against a quota, and no HEAD. So a tag that the store has, and
 * which has probably not moved, is asked for with HEAD first. Returns 1 if the store has what the name leads
 * to.
 */
static int open_stored_root(struct puller *puller, const struct reference *reference,
                            struct blob_reader **ret)
{
        struct lamina_image_info info = { .struct_size = sizeof(info) };
        struct blob blob = { .kind = BLOB_MANIFEST, .digest = reference->digest };
        char name[REFERENCE_TEXT_SIZE];
        int r = reference->has_digest;

        if (!r && lamina_image_stat(puller->store, reference_format(reference, name), &info) >= 0)
                r = download_ask_digest(puller->endpoints, reference->tag, &blob.digest);
        return r <= 0 ? r : open_stored(puller->store, &blob, ret);
}

/* Fetches what the name leads to. For a tag there is only the server's own word to check it against. */
static int read_root(struct puller *puller, const struct reference *reference, struct document *root)
{
        struct blob blob = {
                .kind = BLOB_MANIFEST,
                .has_digest = reference->has_digest,
                .digest = reference->digest,
                .size = BLOB_SIZE_UNKNOWN,
        };
        _cleanup_(blob_reader_freep) struct blob_reader *reader = NULL;
        char *text = NULL;
        size_t size = 0;
        int r;

        r = open_stored_root(puller, reference, &reader);
        if (r == 0)
                r = download_open(puller->endpoints,
                                  reference->has_digest ? DIGEST_TEXT(&reference->digest) : reference->tag,
                                  &blob, &reader);
        if (r < 0)
                return r;

        r = source_read_whole(&reader->source, MANIFEST_SIZE_MAX, puller->origin.observer, &text, &size);
        if (r >= 0)
                r = document_adopt(root, text, size, NULL);

        /* The digest of a schema 1 manifest leaves out its signatures. That one is refused for what it is. */
        if (r >= 0 && blob.has_digest && !digest_equal(&root->blob.digest, &blob.digest) &&
            (reference->has_digest || !strstr(root->text, "\"fsLayers\"")))
                r = error_set(-EBADMSG, "wrong digest: it should be %s, but the content is %s",
                              DIGEST_TEXT(&blob.digest), DIGEST_TEXT(&root->blob.digest));
        return r < 0 ? error_prefix(r, "its manifest") : 0;
}

int puller_init(struct puller *puller, lamina_store *store, const struct endpoint_setup *setup,
                const struct lamina_pull_options *options)
{
        *puller = (struct puller){
                .origin = { .open = puller_open,
                            .open_partial = options->flags & LAMINA_PULL_WHOLE ? NULL : puller_open_partial,
                            .step = "download",
                            .observer = setup->observer },
                .store = store,
                .setup = setup,
                .options = options,
        };
        return (options->tag ? tag_check_usable(store, options->tag) : 0)
                       ?: endpoints_new(setup, &puller->endpoints);
}

void puller_done(struct puller *puller, bool succeeded)
{
        const struct observer *observer = puller->origin.observer;
        const struct lamina_counts counts = {
                .struct_size = sizeof(counts),
                .pulls = succeeded,
                .downloaded_bytes = observer->downloaded,
                .spared_bytes = observer->spared,
                .cache_hits = observer->layers_found,
                .cache_misses = observer->layers_fetched,
        };
        KEEP_ERROR();

        endpoints_freep(&puller->endpoints);
        if (succeeded || counts.downloaded_bytes > 0)
                (void) lamina_store_count(puller->store, &counts);
}

int puller_resolve(struct puller *puller, struct manifest **ret)
{
        const struct lamina_pull_options *options = puller->options;
        const struct reference *reference = &puller->setup->reference;
        _cleanup_document_ struct document root = { 0 };
        _cleanup_manifest_ struct manifest *image = NULL;
        char name[REFERENCE_TEXT_SIZE];
        struct chooser chooser;
        int r;

        r = chooser_init(&chooser, &puller->origin, options->platform);
        if (r >= 0)
                r = read_root(puller, reference, &root);
        if (r >= 0)
                r = chooser_resolve(&chooser, &root, &image);
        if (r >= 0 && !(options->flags & LAMINA_PULL_EPHEMERAL))
                r = manifest_add_tag(image, reference_format(reference, name));
        if (r >= 0 && options->tag)
                r = manifest_add_tag(image, options->tag);
        if (r < 0)
                return r;

        *ret = TAKE_PTR(image);
        return 0;
}

int puller_install(struct puller *puller, const struct manifest *image, lamina_layer **ret)
{
        const struct lamina_pull_options *options = puller->options;
        _cleanup_layer_ lamina_layer *top = NULL;
        char repository[REFERENCE_TEXT_SIZE];
        const struct install install = {
                .store = puller->store,
                .origin = &puller->origin,
                .repository = reference_format_name(&puller->setup->reference, repository),
                .import_flags =
                        (options->flags & LAMINA_PULL_NO_SYNC ? LAMINA_IMPORT_NO_SYNC : 0) |
                        (options->flags & LAMINA_PULL_SQUASH_OWNERS ? LAMINA_IMPORT_SQUASH_OWNERS : 0) |
                        (options->flags & LAMINA_PULL_DIRECTORIES ? LAMINA_IMPORT_DIRECTORIES : 0),
                .max_size = options->max_size,
                .jobs = options->jobs,
                .labels = options->labels,
                .n_labels = options->n_labels,
                .loaded = options->loaded,
                .userdata = options->userdata,
        };
        int r;

        if (options->flags & LAMINA_PULL_EPHEMERAL)
                return install_layers(&install, image, ret);

        r = install_images(&install, image, &top);
        if (r < 0)
                return r;
        CRASH_POINT("arriving-image-whole");
        stream_retire(puller->store, image);

        /* Whoever pulls is about to create, and a full disk must not take the image away in between. */
        if (top)
                transfer_expect_use(top);
        return handle_give(&top, ret);
}

int lamina_pull(lamina_store *store, const char *image, const struct lamina_pull_options *given,
                lamina_layer **ret)
{
        struct lamina_pull_options options;
        _cleanup_manifest_ struct manifest *manifest = NULL;
        struct puller puller;
        struct observer observer;
        struct endpoint_setup setup = { .observer = &observer };
        char name[REFERENCE_TEXT_SIZE];
        int r;
        NO_CANCEL();
        GUARD_STDIO();

        r = store_check(store);
        if (r >= 0)
                r = options_read(&options, sizeof(options), given,
                                 LAMINA_PULL_NO_SYNC | LAMINA_PULL_SQUASH_OWNERS | LAMINA_PULL_EPHEMERAL |
                                         LAMINA_PULL_DIRECTORIES | LAMINA_PULL_WHOLE);
        if (r >= 0 && (options.flags & LAMINA_PULL_EPHEMERAL) &&
            (!ret || options.tag || options.n_labels > 0 || options.loaded))
                r = error_set(-EINVAL,
                              "an ephemeral pull gives a handle, and no image to tag, label or report");
        if (r >= 0)
                r = endpoint_setup_init(&setup, image, options.registry);
        if (r < 0)
                return error_prefix(r, "cannot pull");

        observer = (struct observer) OBSERVER_INIT(options);
        r = puller_init(&puller, store, &setup, &options) ?: puller_resolve(&puller, &manifest);
        if (r >= 0)
                r = puller_install(&puller, manifest, ret);
        puller_done(&puller, r >= 0);
        return r < 0 ? error_prefix(r, "cannot pull \"%s\"", reference_format(&setup.reference, name)) : 0;
}
