/* SPDX-License-Identifier: Apache-2.0 */
#include "core/provenance.h"

#include <assert.h>

#include "core/docker-names.h"

static_assert(sizeof(struct provenance_item) == 64 && _Alignof(struct provenance_item) == 1,
              "the format is fixed");

static const struct digest none;

const struct provenance_item *provenance_next(const struct record *image,
                                              const struct provenance_item *previous)
{
        const char *start = image->provenance.data;
        size_t at =
                previous ? (size_t) ((const char *) previous - start) + provenance_item_size(previous) : 0;
        size_t name_at = at + sizeof(*previous);

        if (name_at >= image->provenance.size ||
            !memchr(start + name_at, '\0', image->provenance.size - name_at))
                return NULL;
        return (const struct provenance_item *) (start + at);
}

bool provenance_has(const struct provenance *provenance, const struct digest *digest)
{
        return !digest_equal(digest, &none) &&
               (digest_equal(digest, &provenance->manifest) || digest_equal(digest, &provenance->index));
}

char *provenance_format(const struct digest *digest, char buffer[static LAMINA_DIGEST_SIZE])
{
        buffer[0] = '\0';
        return digest_equal(digest, &none) ? buffer : digest_format(digest, buffer);
}

struct provenance provenance_in_tag(const struct record *tag)
{
        struct provenance provenance = { 0 };

        if (tag->provenance.size >= sizeof(provenance))
                memcpy(&provenance, tag->provenance.data, sizeof(provenance));
        return provenance;
}

bool provenance_is_tagged(const lamina_store *store, slot_id image, const struct provenance *provenance)
{
        struct entry tag;

        for (uint32_t cursor = 0; entry_next_landmark(store, image, &cursor, &tag);) {
                struct provenance own = provenance_in_tag(&tag.record);

                if (entry_shows(&tag) && provenance_equal(&own, provenance))
                        return true;
        }
        return false;
}

int provenance_of(const lamina_store *store, slot_id image, slot_id tag, const char *ref,
                  struct provenance *ret)
{
        struct provenance of_tag = { 0 }, found = { 0 };
        struct digest digest;
        const bool by_digest = ref && docker_name_digest(ref, &digest);
        ENTRY(entry);
        int r;

        if (tag != 0) {
                if (entry_peek(store, tag, &entry) < 0 || entry.record.parent != image)
                        return -ENOENT;
                of_tag = provenance_in_tag(&entry.record);
        }

        r = entry_load(store, image, &entry);
        if (r < 0)
                return r;

        for (const struct provenance_item *item = NULL; (item = provenance_next(&entry.record, item));) {
                if (by_digest && !provenance_has(&item->provenance, &digest))
                        continue;
                if (provenance_equal(&item->provenance, &of_tag)) {
                        found = of_tag;
                        break;
                }
                if (by_digest || tag == 0)
                        found = item->provenance;
        }

        *ret = found;
        return 0;
}

static bool is_tagged_in_repository(const lamina_store *store, slot_id image, const char *name)
{
        struct entry tag;

        for (uint32_t cursor = 0; entry_next_landmark(store, image, &cursor, &tag);)
                if (entry_shows(&tag) && docker_names_share_repository(tag.record.name, name))
                        return true;
        return false;
}

/* 0 if the image did not come under that name, 1 if it did, and 2 if a tag still says so. */
static unsigned rate(const lamina_store *store, const struct entry *image, const char *name,
                     const struct digest *digest)
{
        unsigned rating = 0;

        for (const struct provenance_item *item = NULL; (item = provenance_next(&image->record, item));) {
                if (!provenance_has(&item->provenance, digest) ||
                    !(docker_names_share_repository(item->repository, name) ||
                      is_tagged_in_repository(store, image->view.id, name)))
                        continue;
                if (provenance_is_tagged(store, image->view.id, &item->provenance))
                        return 2;
                rating = 1;
        }
        return rating;
}

/* The platforms of one index share its digest. As with a tag, the one that was pulled last is meant. */
slot_id provenance_find_image(const lamina_store *store, const char *name)
{
        uint64_t best_usec = 0;
        unsigned best_rating = 1;
        struct digest digest;
        slot_id best = 0;
        ENTRY(image);

        if (!docker_name_digest(name, &digest))
                return 0;

        for (uint64_t cursor = 0; entry_next(store, RECORD_IMAGE, &cursor, &image);) {
                unsigned rating;

                if (entry_load(store, image.view.id, &image) < 0 || !entry_shows(&image))
                        continue;

                rating = rate(store, &image, name, &digest);
                if (rating > best_rating ||
                    (rating == best_rating && image.record.created_usec >= best_usec)) {
                        best = image.view.id;
                        best_rating = rating;
                        best_usec = image.record.created_usec;
                }
        }
        return best;
}
