/* SPDX-License-Identifier: Apache-2.0 */
/* Pushing an image, or an index of several: blobs first, then manifests. What can stay as it came, stays. */
#include <string.h>

#include "base/sized.h"
#include "common/closed-stdio.h"
#include "core/store.h"
#include "image/index-writer.h"
#include "registry/push-blobs.h"
#include "registry/upload-manifest.h"

struct pusher {
        struct blob_pusher blobs;
        struct endpoint_setup setup;
        struct observer observer;
        enum layer_encoding asked; /* ENCODING_UNKNOWN if the caller has not said */

        struct stored_image *images;
        struct index_member *members; /* one for each image */
        size_t n;
        bool as_index;
        struct document index;

        /* Once the registry has refused one dialect, all is sent in the other. */
        bool converting;
        enum dialect dialect; /* of the document that was sent last */
};

static void pusher_done(struct pusher *pusher)
{
        for (size_t i = 0; i < pusher->n; i++) {
                document_done(&pusher->members[i].manifest);
                stored_image_done(&pusher->images[i]);
        }
        free(pusher->members);
        free(pusher->images);
        document_done(&pusher->index);
        endpoints_freep(&pusher->blobs.endpoint);
}

static const char *reason_for_new_manifest(const struct pusher *pusher)
{
        return pusher->converting                  ? "its media types have"
               : pusher->asked == ENCODING_UNKNOWN ? "the registry lacks a blob that the image came with"
                                                   : "its layers are compressed anew";
}

static const char *reason_for_new_index(const struct pusher *pusher)
{
        return pusher->converting ? "its media types have" : "it no longer lists the same manifests";
}

/* Sends what the name is to stand for. A digest in the name is a condition. */
static int upload_root(struct pusher *pusher, const struct document *root, const char *reason_for_new)
{
        const struct reference *name = &pusher->setup.reference;

        if (name->has_digest && !digest_equal(&name->digest, &root->blob.digest))
                return error_set(-EINVAL, "the digest has changed to %s, since %s (give a tag alone)",
                                 DOCUMENT_DIGEST(root), reason_for_new);
        return upload_manifest(pusher->blobs.endpoint, root,
                               name->tag[0] ? name->tag : DOCUMENT_DIGEST(root));
}

static int push_image(struct pusher *pusher, size_t position)
{
        const struct manifest *image = pusher->images[position].manifest;
        _cleanup_free_ struct manifest_layer *layers = calloc(image->n_layers + 1, sizeof(*layers));
        struct document *manifest = &pusher->members[position].manifest;
        int r;

        if (!layers)
                return error_oom();

        if (!pusher->converting)
                pusher->dialect = pusher->asked == ENCODING_ZSTD ? DIALECT_OCI : manifest_dialect(image);
        pusher->blobs.encoding =
                pusher->dialect == DIALECT_DOCKER && manifest_dialect(image) != DIALECT_DOCKER
                        ? ENCODING_GZIP
                        : pusher->asked;

        r = push_blobs(&pusher->blobs, &pusher->images[position], layers);
        if (r < 0)
                return r;

        r = manifest_write(image, layers, pusher->dialect, manifest);
        if (r >= 0)
                r = pusher->as_index
                            ? upload_manifest(pusher->blobs.endpoint, manifest, DOCUMENT_DIGEST(manifest))
                            : upload_root(pusher, manifest, reason_for_new_manifest(pusher));
        return r < 0 ? error_prefix(r, "its manifest") : 0;
}

/* Returns 1 if the images' own index can be sent: the store has no attestations, so the repository must. */
static int can_keep_index(const struct pusher *pusher, const json_t *index)
{
        _cleanup_json_ json_t *others = NULL;
        int r = index_matches(index, pusher->members, pusher->n, &others);

        for (size_t i = 0; i < sym_json_array_size(others) && r > 0; i++) {
                struct blob blob;

                r = blob_from_descriptor(sym_json_array_get(others, i), BLOB_MANIFEST, &blob) < 0
                            ? MANIFEST_ABSENT
                            : upload_probe_manifest(pusher->blobs.endpoint, DIGEST_TEXT(&blob.digest));
        }
        return r;
}

static enum dialect index_dialect(const struct pusher *pusher, const json_t *original)
{
        if (pusher->converting)
                return pusher->dialect;

        for (size_t i = 0; i < pusher->n; i++)
                if (strcmp(pusher->members[i].manifest.media_type, MEDIA_DOCKER_MANIFEST) != 0)
                        return DIALECT_OCI;
        return original && strcmp(index_media_type(original), MEDIA_OCI_INDEX) == 0 ? DIALECT_OCI
                                                                                    : DIALECT_DOCKER;
}

static int push_index(struct pusher *pusher)
{
        const struct document *kept = index_original(pusher->members, pusher->n);
        _cleanup_json_ json_t *original = NULL;
        int r;

        r = kept ? document_parse(kept, &original) : 0;
        if (r < 0)
                return r;

        pusher->dialect = index_dialect(pusher, original);
        if (kept && (pusher->dialect == DIALECT_DOCKER) ==
                            (strcmp(index_media_type(original), MEDIA_DOCKER_INDEX) == 0))
                r = can_keep_index(pusher, original);
        if (r > 0)
                r = document_copy(&pusher->index, kept, index_media_type(original));
        else if (r == 0)
                r = index_write(pusher->members, pusher->n, original, pusher->dialect, &pusher->index);

        return r < 0 ? r : upload_root(pusher, &pusher->index, reason_for_new_index(pusher));
}

static int push_all(struct pusher *pusher)
{
        int r;

        if (!pusher->as_index)
                return push_image(pusher, 0);

        for (size_t i = 0; i < pusher->n; i++) {
                r = push_image(pusher, i);
                if (r < 0)
                        return error_prefix(r, "image %zu", i + 1);
        }

        r = push_index(pusher);
        return r < 0 ? error_prefix(r, "its index") : 0;
}

static int push_in_either_dialect(struct pusher *pusher)
{
        struct saved_error refusal;
        int r = push_all(pusher);

        if (r != -EMEDIUMTYPE)
                return r;
        if (pusher->asked == ENCODING_ZSTD)
                return error_prefix(-EREMOTEIO, "zstd needs OCI's media types (try --compress gzip)");

        error_save(&refusal);
        pusher->converting = true;
        pusher->dialect = pusher->dialect == DIALECT_OCI ? DIALECT_DOCKER : DIALECT_OCI;

        /* If both are refused, the types were not the reason. */
        r = push_all(pusher);
        if (r != -EMEDIUMTYPE)
                return r;
        error_restore(&refusal);
        return -EREMOTEIO;
}

static void warn_if_changed(struct pusher *pusher, const char *what, const struct document *before,
                            const struct document *after, const char *reason)
{
        if (before && before->text && !digest_equal(&before->blob.digest, &after->blob.digest))
                observer_warn(&pusher->observer, "the %s's digest has changed from %s to %s, since %s", what,
                              DOCUMENT_DIGEST(before), DOCUMENT_DIGEST(after), reason);
}

static void report(struct pusher *pusher, bool over_index)
{
        const struct manifest *first = pusher->members[0].image;

        if (pusher->converting)
                observer_warn(
                        &pusher->observer, "%s",
                        pusher->dialect == DIALECT_DOCKER
                                ? "the registry refuses OCI's media types, and got Docker's, which have no annotations"
                                : "the registry refuses Docker's media types, and got OCI's");

        for (size_t i = 0; i < pusher->n; i++)
                warn_if_changed(pusher, "manifest", &pusher->members[i].image->original,
                                &pusher->members[i].manifest, reason_for_new_manifest(pusher));
        if (pusher->as_index)
                warn_if_changed(pusher, "index", index_original(pusher->members, pusher->n), &pusher->index,
                                reason_for_new_index(pusher));

        if (over_index)
                observer_warn(
                        &pusher->observer,
                        "the tag \"%s\" named an index, and now names the image for %s alone (publish several "
                        "platforms with push --index)",
                        pusher->setup.reference.tag, PLATFORM_TEXT(&first->platform));
}

/* Where the store cannot note it, the image is only kept for longer. */
static void note_pushed(const struct pusher *pusher)
{
        KEEP_ERROR();

        for (size_t i = 0; i < pusher->n; i++) {
                struct lamina_image_info info = { .struct_size = sizeof(info) };

                if (lamina_image_stat(pusher->blobs.store,
                                      DIGEST_TEXT(&pusher->images[i].manifest->config_digest), &info) >= 0)
                        (void) lamina_image_set_pushed(pusher->blobs.store, info.id);
        }
}

static int check_digest_in_name(const struct pusher *pusher)
{
        const struct reference *name = &pusher->setup.reference;
        const struct document *original = pusher->as_index ? index_original(pusher->members, pusher->n)
                                                           : &pusher->members[0].image->original;

        if (name->has_digest &&
            !(original && original->text && digest_equal(&name->digest, &original->blob.digest)))
                return error_set(-EINVAL, "the digest in the name is not that of %s (give a tag alone)",
                                 pusher->as_index ? "the images' index" : "the image's manifest");
        return 0;
}

static int push(struct pusher *pusher, char *ret_digest)
{
        char name[REFERENCE_TEXT_SIZE];
        bool over_index;
        int r;

        r = check_digest_in_name(pusher) ?: endpoints_new(&pusher->setup, &pusher->blobs.endpoint);
        if (r >= 0 && !pusher->as_index && pusher->setup.reference.tag[0])
                r = upload_probe_manifest(pusher->blobs.endpoint, pusher->setup.reference.tag);

        over_index = r == MANIFEST_IS_INDEX;
        if (r >= 0)
                r = push_in_either_dialect(pusher);
        if (r < 0)
                return error_prefix(r, "cannot push to \"%s\"",
                                    reference_format(&pusher->setup.reference, name));

        note_pushed(pusher);
        report(pusher, over_index);
        if (ret_digest)
                digest_format(pusher->as_index ? &pusher->index.blob.digest
                                               : &pusher->members[0].manifest.blob.digest,
                              ret_digest);
        return 0;
}

static int open_images(struct pusher *pusher, const char *const *refs, size_t n)
{
        pusher->images = calloc(n, sizeof(*pusher->images));
        pusher->members = calloc(n, sizeof(*pusher->members));
        if (!pusher->images || !pusher->members)
                return error_oom();

        for (size_t i = 0; i < n; i++) {
                int r = stored_image_open(&pusher->images[pusher->n++], pusher->blobs.store, refs[i],
                                          &pusher->observer);

                if (r < 0)
                        return error_prefix(r, "cannot push \"%s\"", refs[i] ?: "");
                pusher->members[i].image = pusher->images[i].manifest;
        }
        return 0;
}

static int pusher_init(struct pusher *pusher, lamina_store *store, const struct lamina_push_options *given,
                       struct lamina_push_options *options)
{
        const uint64_t zstd = LAMINA_PUSH_ZSTD | LAMINA_PUSH_ZSTD_CHUNKED;
        int r;

        r = store_check(store) ?: options_read(options, sizeof(*options), given, LAMINA_PUSH_GZIP | zstd);
        if (r >= 0 && (options->flags & LAMINA_PUSH_GZIP) && (options->flags & zstd))
                r = error_set(-EINVAL, "the flags ask for two compressions");
        if (r < 0)
                return error_prefix(r, "cannot push");

        pusher->observer = (struct observer) OBSERVER_INIT(*options);
        pusher->setup = (struct endpoint_setup){ .observer = &pusher->observer, .push = true };
        pusher->blobs = (struct blob_pusher){ .store = store,
                                              .setup = &pusher->setup,
                                              .jobs = options->jobs,
                                              .chunked = options->flags & LAMINA_PUSH_ZSTD_CHUNKED };
        pusher->asked = options->flags & LAMINA_PUSH_GZIP ? ENCODING_GZIP
                        : options->flags & zstd           ? ENCODING_ZSTD
                                                          : ENCODING_UNKNOWN;
        return 0;
}

int lamina_push(lamina_store *store, const char *ref, const char *image,
                const struct lamina_push_options *given, char *ret_digest)
{
        NO_CANCEL();
        GUARD_STDIO();
        _cleanup_(pusher_done) struct pusher pusher = { 0 };
        struct lamina_push_options options;
        int r;

        r = pusher_init(&pusher, store, given, &options) ?: open_images(&pusher, &ref, 1);
        if (r < 0)
                return r;

        if (!image && !pusher.images[0].named_by_tag)
                r = error_set(
                        -EINVAL,
                        "it is not a tag, so it does not say where to push (name the image in the registry)");
        else
                r = endpoint_setup_init(&pusher.setup, image ?: pusher.images[0].manifest->tags[0],
                                        options.registry);
        return r < 0 ? error_prefix(r, "cannot push \"%s\"", ref) : push(&pusher, ret_digest);
}

int lamina_push_index(lamina_store *store, const char *const *refs, const char *image,
                      const struct lamina_push_options *given, char *ret_digest)
{
        NO_CANCEL();
        GUARD_STDIO();
        _cleanup_(pusher_done) struct pusher pusher = { .as_index = true };
        struct lamina_push_options options;
        size_t n = 0;
        int r;

        while (refs && refs[n])
                n++;
        if (n == 0 || !image)
                return error_set(-EINVAL, "cannot push an index without a name, or without images");

        r = pusher_init(&pusher, store, given, &options) ?: open_images(&pusher, refs, n);
        if (r < 0)
                return r;

        r = index_check(pusher.members, n) ?: endpoint_setup_init(&pusher.setup, image, options.registry);
        return r < 0 ? error_prefix(r, "cannot push the index") : push(&pusher, ret_digest);
}
