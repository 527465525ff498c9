/* SPDX-License-Identifier: Apache-2.0 */
#include "image/choose-platform.h"

#include <stdio.h>
#include <string.h>

#include "base/error.h"
#include "image/bounds.h"

struct candidate {
        struct blob manifest;
        struct blob index; /* the outermost above it, if any */
};

/* What a walk over the indexes has found so far. */
struct search {
        struct chooser *chooser;
        struct blob index;     /* the outermost that is being walked */
        struct candidate best; /* of those that fit, the first with the best fit */
        unsigned best_fit;
        struct candidate other; /* one that does not fit */
        size_t n_others;
        char offered[512];        /* their platforms */
        struct candidate missing; /* the first that an archive lists but does not hold */
        bool missing_fits;
};

int chooser_init(struct chooser *chooser, struct origin *origin, const char *platform)
{
        *chooser = (struct chooser){ .origin = origin, .strict = platform != NULL };
        return platform_parse(platform, &chooser->wanted);
}

static bool is_index(const json_t *document)
{
        return json_is_array(json_member(document, "manifests"));
}

static bool is_one_of(const char *type, const char *oci, const char *docker)
{
        return type && (strcmp(type, oci) == 0 || strcmp(type, docker) == 0);
}

bool descriptor_may_lead_to_image(const json_t *descriptor)
{
        const char *type = json_member_text(descriptor, "mediaType");
        struct platform platform;

        platform_from_json(json_member(descriptor, "platform"), &platform);
        if (strcmp(platform.os, "unknown") == 0 && strcmp(platform.architecture, "unknown") == 0)
                return false;
        if (json_member(json_member(descriptor, "annotations"), "vnd.docker.reference.type"))
                return false;

        /* The specification has us ignore types that we do not know. */
        return !type || is_one_of(type, MEDIA_OCI_INDEX, MEDIA_DOCKER_INDEX) ||
               is_one_of(type, MEDIA_OCI_MANIFEST, MEDIA_DOCKER_MANIFEST);
}

static void note_image(struct search *search, const struct blob *blob, const struct platform *platform)
{
        unsigned fit = platform_fit(&search->chooser->wanted, platform);
        size_t used = strlen(search->offered);

        if (fit > search->best_fit) {
                search->best = (struct candidate){ *blob, search->index };
                search->best_fit = fit;
        } else if (fit == 0 &&
                   !(search->n_others > 0 && digest_equal(&search->other.manifest.digest, &blob->digest))) {
                search->other = (struct candidate){ *blob, search->index };
                search->n_others++;
                (void) snprintf(search->offered + used, sizeof(search->offered) - used, "%s%s",
                                used ? ", " : "", PLATFORM_TEXT(platform));
        }
}

static void note_missing(struct search *search, const struct blob *blob, const struct platform *platform)
{
        bool fits = platform_fit(&search->chooser->wanted, platform) > 0;

        if (!search->missing.manifest.has_digest || (fits && !search->missing_fits)) {
                search->missing = (struct candidate){ *blob, search->index };
                search->missing_fits = fits;
        }
}

/* Tools that save one platform of several keep the others' manifests, or even their configs. */
static bool is_left_out(struct origin *origin, const json_t *document)
{
        const json_t *layers = json_member(document, "layers");
        size_t n_layers = sym_json_array_size(layers);
        struct blob blob;

        if (blob_from_descriptor(json_member(document, "config"), BLOB_CONFIG, &blob) >= 0 &&
            !origin->has(origin, &blob))
                return true;

        for (size_t i = 0; i < n_layers; i++)
                if (blob_from_descriptor(sym_json_array_get(layers, i), BLOB_LAYER, &blob) < 0 ||
                    origin->has(origin, &blob))
                        return false;
        return n_layers > 0;
}

static int visit_manifest(struct search *search, const struct blob *blob, json_t *document,
                          const struct platform *stated)
{
        _cleanup_manifest_ struct manifest *manifest = NULL;
        struct origin *origin = search->chooser->origin;
        int r;

        if (origin->has && is_left_out(origin, document)) {
                note_missing(search, blob, stated);
                return 0;
        }
        if (platform_is_stated(stated)) {
                note_image(search, blob, stated);
                return 0;
        }

        r = manifest_parse(origin, document, &manifest);
        if (r < 0)
                return r == -EMEDIUMTYPE ? 0 : r;

        note_image(search, blob, &manifest->platform);
        return 0;
}

static int visit_all(struct search *search, const json_t *descriptors, unsigned depth);

/* NOLINTNEXTLINE(misc-no-recursion): bounded by INDEX_DEPTH_MAX */
static int visit(struct search *search, const json_t *descriptor, unsigned depth)
{
        struct origin *origin = search->chooser->origin;
        _cleanup_json_ json_t *document = NULL;
        struct platform stated;
        struct blob blob;
        int r;

        platform_from_json(json_member(descriptor, "platform"), &stated);
        if (!descriptor_may_lead_to_image(descriptor))
                return 0;
        if (++search->chooser->n_visited > MANIFESTS_MAX)
                return error_set(-E2BIG, "the indexes list more than the limit of %d manifests",
                                 MANIFESTS_MAX);

        r = blob_from_descriptor(descriptor, BLOB_MANIFEST, &blob);
        if (r < 0)
                return r;

        if (origin->has && !origin->has(origin, &blob)) {
                note_missing(search, &blob, &stated);
                return 0;
        }

        /* A registry holds what it lists, so a stated platform saves a request. */
        if (!origin->has && platform_is_stated(&stated) &&
            is_one_of(json_member_text(descriptor, "mediaType"), MEDIA_OCI_MANIFEST, MEDIA_DOCKER_MANIFEST)) {
                note_image(search, &blob, &stated);
                return 0;
        }

        r = blob_read_json(origin, &blob, &document);
        if (r >= 0 && is_index(document)) {
                const struct blob outer = search->index;

                search->index = depth == 1 ? blob : outer;
                r = visit_all(search, json_member(document, "manifests"), depth + 1);
                search->index = outer;
                return r;
        }
        if (r >= 0)
                r = visit_manifest(search, &blob, document, &stated);
        return r < 0 ? error_prefix(r, "manifest %s", BLOB_NAME(&blob)) : 0;
}

/* NOLINTNEXTLINE(misc-no-recursion): bounded by INDEX_DEPTH_MAX */
static int visit_all(struct search *search, const json_t *descriptors, unsigned depth)
{
        int r = 0;

        if (depth > INDEX_DEPTH_MAX)
                return error_set(-ELOOP, "indexes are nested deeper than the limit of %d", INDEX_DEPTH_MAX);

        for (size_t i = 0; i < sym_json_array_size(descriptors) && r >= 0; i++)
                r = visit(search, sym_json_array_get(descriptors, i), depth);
        return r;
}

static void move_document(struct document *to, struct document *from)
{
        document_done(to);
        *to = *from;
        *from = (struct document){ 0 };
}

static int read_image(struct origin *origin, const struct candidate *candidate, struct manifest **ret)
{
        _cleanup_document_ struct document original = { 0 };
        _cleanup_manifest_ struct manifest *image = NULL;
        _cleanup_json_ json_t *document = NULL;
        int r;

        r = document_read(&original, origin, &candidate->manifest) ?: document_parse(&original, &document);
        if (r >= 0)
                r = manifest_parse(origin, document, &image);
        if (r < 0)
                return error_prefix(r, "manifest %s", BLOB_NAME(&candidate->manifest));
        move_document(&image->original, &original);

        /* In a registry the outermost index is the one that the name led to. */
        if (candidate->index.has_digest && origin->has)
                r = document_read(&image->index, origin, &candidate->index);
        if (r < 0)
                return error_prefix(r, "manifest %s", BLOB_NAME(&candidate->index));

        *ret = TAKE_PTR(image);
        return 0;
}

int chooser_pick(struct chooser *chooser, const json_t *descriptors, struct manifest **ret)
{
        struct search search = { .chooser = chooser };
        int r;

        r = visit_all(&search, descriptors, 1);
        if (r < 0)
                return r;

        if (search.best_fit > 0)
                return read_image(chooser->origin, &search.best, ret);

        /* Whoever hands us an archive with one image in it means that image. */
        if (search.n_others == 1 && chooser->origin->has && !chooser->strict) {
                r = read_image(chooser->origin, &search.other, ret);
                return r < 0 ? r : chooser_accept(chooser, *ret);
        }

        if (search.n_others > 0)
                return error_set(-ENOEXEC,
                                 "there is no image for %s, only for %s (choose one with --platform)",
                                 PLATFORM_TEXT(&chooser->wanted), search.offered);
        if (search.missing.manifest.has_digest && chooser->strict && !search.missing_fits)
                return error_set(-ENOEXEC, "there is no image for %s", PLATFORM_TEXT(&chooser->wanted));

        /* Reading it either names the missing file, or succeeds, as the store may have the layers. */
        if (search.missing.manifest.has_digest)
                return read_image(chooser->origin, &search.missing, ret);
        return error_set(-EMEDIUMTYPE, "the index lists no container image");
}

int chooser_resolve(struct chooser *chooser, struct document *root, struct manifest **ret)
{
        _cleanup_json_ json_t *document = NULL;
        int r;

        r = document_parse(root, &document);
        if (r >= 0 && is_index(document)) {
                r = chooser_pick(chooser, json_member(document, "manifests"), ret);
                if (r >= 0)
                        move_document(&(*ret)->index, root);
                return r;
        }

        if (r >= 0)
                r = manifest_parse(chooser->origin, document, ret);
        if (r < 0)
                return error_prefix(r, "its manifest");

        move_document(&(*ret)->original, root);
        return chooser_accept(chooser, *ret);
}

int chooser_accept(const struct chooser *chooser, const struct manifest *manifest)
{
        if (platform_fit(&chooser->wanted, &manifest->platform) > 0)
                return 0;
        if (chooser->strict)
                return error_set(-ENOEXEC, "the image is for %s, not %s", PLATFORM_TEXT(&manifest->platform),
                                 PLATFORM_TEXT(&chooser->wanted));

        observer_warn(chooser->origin->observer, "the image is for %s, but this machine is %s",
                      PLATFORM_TEXT(&manifest->platform), PLATFORM_TEXT(&chooser->wanted));
        return 0;
}
