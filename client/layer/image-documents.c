/* SPDX-License-Identifier: Apache-2.0 */
#include "layer/image-documents.h"

#include <inttypes.h>

#include "base/io.h"
#include "base/json.h"
#include "base/text.h"
#include "base/walk.h"
#include "core/directory.h"
#include "core/handle.h"
#include "layer/tag.h"
#include "shm/crash.h"

/* Beyond this many, the oldest that no tag came with is forgotten. A nightly index may list one image for
 * years. */
#define PROVENANCE_MAX 32

#define DOCUMENT_PATH_SIZE (DIRECTORY_PATH_SIZE + 2 * sizeof(struct digest))

struct addition {
        struct bytes manifest;
        struct bytes index;
        struct provenance provenance;
        const char *repository;
};

struct sweep {
        struct walker walker;
        const struct record *image;
};

static char *document_path(const lamina_store *store, slot_id id, const struct digest *digest,
                           char buffer[static DOCUMENT_PATH_SIZE])
{
        hex_format(digest->bytes, sizeof(digest->bytes),
                   strchr(directory_path(store, id, IMAGE_DOCUMENT, buffer), '\0'));
        return buffer;
}

static bool is_listed(const struct record *image, const struct digest *digest)
{
        for (const struct provenance_item *item = NULL; (item = provenance_next(image, item));)
                if (provenance_has(&item->provenance, digest))
                        return true;
        return false;
}

slot_id image_document_next_holder(const lamina_store *store, const struct digest *digest, uint64_t *cursor)
{
        ENTRY(image);

        while (entry_next(store, RECORD_IMAGE, cursor, &image))
                if (entry_load(store, image.view.id, &image) >= 0 && is_listed(&image.record, digest))
                        return image.view.id;
        return 0;
}

int image_document_read(const lamina_store *store, slot_id id, const struct digest *digest, char **ret,
                        size_t *ret_size)
{
        _cleanup_free_ char *text = NULL;
        char path[DOCUMENT_PATH_SIZE];
        struct digest found;
        size_t size;
        int r;

        r = file_read(store->layers_fd, document_path(store, id, digest, path), DOCUMENT_SIZE_MAX, &text,
                      &size);
        if (r < 0)
                return error_errno(r, "cannot read the manifest %s", DIGEST_TEXT(digest));

        r = digest_compute(text, size, &found);
        if (r < 0)
                return r;
        if (!digest_equal(&found, digest))
                return error_set(-EBADMSG, "the manifest %s differs from its digest", DIGEST_TEXT(digest));

        *ret = TAKE_PTR(text);
        if (ret_size)
                *ret_size = size;
        return 0;
}

static bool has_document(const lamina_store *store, slot_id id, const struct digest *digest,
                         struct bytes text)
{
        _cleanup_free_ char *stored = NULL;

        return text.size == 0 || image_document_read(store, id, digest, &stored, NULL) >= 0;
}

/* A file that the record does not list yet may be a dead client's, and not flushed. */
static int write_document(const lamina_store *store, const struct entry *image, const struct digest *digest,
                          struct bytes text)
{
        const slot_id id = image->view.id;
        char path[DOCUMENT_PATH_SIZE];

        if (text.size == 0 || (is_listed(&image->record, digest) && has_document(store, id, digest, text)))
                return 0;
        return file_write_flushed(store->layers_fd, document_path(store, id, digest, path), text.data,
                                  text.size);
}

static bool is_same(const struct provenance_item *item, const struct addition *addition)
{
        return provenance_equal(&item->provenance, &addition->provenance) &&
               strcmp(item->repository, addition->repository) == 0;
}

/* So that pulling what the store has writes nothing. */
static bool is_up_to_date(const lamina_store *store, const struct entry *image,
                          const struct addition *addition)
{
        bool listed = false, latest = false;

        for (const struct provenance_item *item = NULL; (item = provenance_next(&image->record, item));) {
                listed |= is_same(item, addition);
                latest = provenance_equal(&item->provenance, &addition->provenance);
        }
        return listed && latest &&
               has_document(store, image->view.id, &addition->provenance.manifest, addition->manifest) &&
               has_document(store, image->view.id, &addition->provenance.index, addition->index);
}

/* Writes the image's list with the addition at its end, and returns the size. */
static size_t extend_list(const lamina_store *store, const struct entry *image,
                          const struct addition *addition, char *list)
{
        char *at = list;
        size_t n = 1;

        for (const struct provenance_item *item = NULL; (item = provenance_next(&image->record, item));)
                n += !is_same(item, addition);

        for (const struct provenance_item *item = NULL; (item = provenance_next(&image->record, item));) {
                if (is_same(item, addition))
                        continue;
                if (n > PROVENANCE_MAX && !provenance_is_tagged(store, image->view.id, &item->provenance))
                        n--;
                else
                        at = mempcpy(at, item, provenance_item_size(item));
        }

        at = mempcpy(at, &addition->provenance, sizeof(addition->provenance));
        return stpcpy(at, addition->repository) + 1 - list;
}

static int drop_if_unlisted(struct walker *walker, int dir_fd, const char *name, unsigned type)
{
        const char *hex = text_after(name, IMAGE_DOCUMENT);
        char text[LAMINA_DIGEST_SIZE] = DIGEST_PREFIX;
        struct digest digest;

        (void) type;
        text_copy(text + strlen(DIGEST_PREFIX), sizeof(text) - strlen(DIGEST_PREFIX), hex ?: "");
        if (digest_parse(text, &digest) && !is_listed(((struct sweep *) walker)->image, &digest))
                (void) unlinkat(dir_fd, name, 0);
        return WALK_SKIP;
}

static int add_owned(lamina_store *store, slot_id id, const struct addition *addition)
{
        _cleanup_free_ char *list = NULL;
        ENTRY(image);
        struct sweep sweep = { { .visit = drop_if_unlisted }, &image.record };
        int r;

        r = entry_load(store, id, &image);
        if (r < 0 || is_up_to_date(store, &image, addition))
                return r;

        r = write_document(store, &image, &addition->provenance.manifest, addition->manifest);
        if (r >= 0)
                r = write_document(store, &image, &addition->provenance.index, addition->index);
        if (r >= 0)
                r = directory_flush(store->layers_fd, DIRECTORY_PATH(store, id, NULL));
        if (r < 0)
                return error_errno(r, "cannot write it");
        CRASH_POINT("manifest-written");

        list = malloc(image.record.provenance.size + sizeof(struct provenance) +
                      strlen(addition->repository) + 1);
        if (!list)
                return error_oom();

        image.record.provenance = (struct bytes){ list, extend_list(store, &image, addition, list) };
        r = entry_update(store, id, &image.record, image.view.flags);
        if (r >= 0)
                (void) walk(store->layers_fd, DIRECTORY_PATH(store, id, NULL), &sweep.walker);
        return r;
}

static int add(lamina_store *store, const struct entry *image, const struct addition *addition)
{
        int r;

        if (is_up_to_date(store, image, addition))
                return 0;

        r = entry_begin(store, image->view.id, OPERATION_UPDATE);
        if (r < 0)
                return r;

        r = add_owned(store, image->view.id, addition);
        entry_end(store, image->view.id);
        return r;
}

static int read_document(struct bytes text, json_t **ret, struct digest *ret_digest)
{
        if (text.size > DOCUMENT_SIZE_MAX)
                return error_set(-EFBIG, "it is larger than the limit of %d MiB", DOCUMENT_SIZE_MAX >> 20);
        return json_parse(text.data ?: "", text.size, ret)
                       ?: digest_compute(text.data, text.size, ret_digest);
}

/* The index may list the manifest through further indexes, so only its form is checked. */
static int examine(const struct entry *image, struct addition *addition)
{
        _cleanup_json_ json_t *manifest = NULL, *index = NULL;
        const char *config;
        int r;

        if (strlen(addition->repository) > LAMINA_NAME_MAX || !text_is_plain(addition->repository))
                return error_set(-EINVAL, "the repository's name is too long, or is not plain text");

        r = read_document(addition->manifest, &manifest, &addition->provenance.manifest);
        if (r < 0)
                return r;

        config = json_member_text(json_member(manifest, "config"), "digest");
        if (!config || strcmp(config, image->record.name) != 0)
                return error_set(-EINVAL, "it does not name the image's config, %s", image->record.name);
        if (addition->index.size == 0)
                return 0;

        r = read_document(addition->index, &index, &addition->provenance.index);
        if (r >= 0 && !json_is_array(json_member(index, "manifests")))
                r = error_set(-EINVAL, "it lists no manifests");
        return r < 0 ? error_prefix(r, "its index") : 0;
}

int image_add_manifest(lamina_store *store, slot_id id, struct bytes manifest,
                       const struct lamina_manifest_options *options)
{
        struct addition addition = {
                .manifest = manifest,
                .index = { options->index, options->index ? options->index_size : 0 },
                .repository = options->repository ?: "",
        };
        const char *const *tags = options->tags ?: (const char *const[]){ NULL };
        _cleanup_handle_ lamina_layer *handle = NULL;
        ENTRY(image);
        int r;

        r = handle_take(store, id, HOLD_VISIBLE, &handle);
        if (r >= 0)
                r = entry_load(store, id, &image);
        if (r == -ENOENT || (r >= 0 && entry_type(&image) != RECORD_IMAGE))
                return error_set(-ENOENT, "no image has the id %" PRIu64, id);

        if (r >= 0)
                r = examine(&image, &addition);
        for (const char *const *tag = tags; *tag && r >= 0; tag++)
                r = tag_check(store, *tag, &addition.provenance);
        if (r >= 0)
                r = add(store, &image, &addition);
        if (r < 0)
                return error_prefix(r, "cannot keep the manifest");

        for (const char *const *tag = tags; *tag && r >= 0; tag++)
                r = tag_set_with(store, id, *tag, &addition.provenance);
        return r;
}
