/* SPDX-License-Identifier: Apache-2.0 */
#include "core/resolve.h"

#include <inttypes.h>
#include <string.h>

#include "base/text.h"
#include "core/docker-names.h"
#include "core/provenance.h"

#define PREFIX_DIGITS_MIN 12

int name_check(const char *name)
{
        if (!name || !*name)
                return error_set(-EINVAL, "the name is empty");
        if (strnlen(name, LAMINA_NAME_MAX + 1) > LAMINA_NAME_MAX)
                return error_set(-EINVAL, "the name is longer than %d bytes", LAMINA_NAME_MAX);
        if (!text_is_utf8(name))
                return error_set(-EINVAL, "the name is not valid UTF-8");
        if (!text_is_plain(name))
                return error_set(-EINVAL, "the name has a control character");
        if (text_after(name, DIGEST_PREFIX))
                return error_set(-EINVAL, "a name cannot begin with \"" DIGEST_PREFIX "\"");
        return 0;
}

static bool find(const lamina_store *store, enum name_space space, const char *keyspace, const char *name,
                 struct entry *entry)
{
        return entry_find(store, space, keyspace, name, entry) >= 0 && entry_shows(entry);
}

static bool find_spelling(const lamina_store *store, const char *ref, unsigned n_spellings,
                          struct entry *entry)
{
        struct spellings spellings;

        spellings_init(&spellings, ref);
        for (unsigned i = 0; i < n_spellings; i++) {
                const char *name = spellings_get(&spellings, i);

                if (name && strcmp(name, ref) != 0 && find(store, SPACE_NAME, NULL, name, entry) &&
                    entry_type(entry) == RECORD_TAG)
                        return true;
        }
        return false;
}

int name_check_hides_no_tag(const lamina_store *store, const char *name)
{
        struct entry tag;

        if (!store->keyspace[0] && find_spelling(store, name, SPELLINGS_USUAL, &tag))
                return error_set(-EEXIST, "that name would hide the tag \"%s\"", tag.record.name);
        return 0;
}

/* A layer's ChainID, or failing that an image's digest. */
static int find_digest(const lamina_store *store, const char *digest, struct entry *entry)
{
        return find(store, SPACE_CHAIN, NULL, digest, entry) || find(store, SPACE_IMAGE, NULL, digest, entry)
                       ? 0
                       : -ENOENT;
}

/* The same by its first digits, which takes a search. */
static int find_prefix(const lamina_store *store, const char *ref, struct entry *entry)
{
        const char *hex = text_after(ref, DIGEST_PREFIX) ?: ref;
        size_t length = strspn(hex, "0123456789abcdef");

        if (length < PREFIX_DIGITS_MIN || length > 2 * sizeof(struct digest) || hex[length] != '\0')
                return -ENOENT;

        /* Engines name containers by 64 digits, and ask for names that are not there. */
        if (length == 2 * sizeof(struct digest)) {
                char digest[LAMINA_DIGEST_SIZE];

                (void) stpcpy(stpcpy(digest, DIGEST_PREFIX), hex);
                return find_digest(store, digest, entry);
        }

        for (enum record_type type = RECORD_LAYER; type <= RECORD_IMAGE; type++) {
                slot_id match = 0;

                for (uint64_t cursor = 0; entry_next(store, type, &cursor, entry);) {
                        if (!entry_shows(entry) || !record_is_content(&entry->record) ||
                            strncmp(text_after(entry->record.name, DIGEST_PREFIX) ?: "", hex, length) != 0)
                                continue;
                        if (match != 0)
                                return error_set(-EINVAL, "\"%s\" is ambiguous (give more digits)", ref);
                        match = entry->view.id;
                }

                if (match != 0)
                        return entry_peek(store, match, entry);
        }
        return -ENOENT;
}

static int find_any(const lamina_store *store, const char *ref, struct entry *entry)
{
        struct digest digest;

        if (find(store, SPACE_NAME, store->keyspace, ref, entry))
                return 0;

        if (digest_parse(ref, &digest))
                return find_digest(store, ref, entry);

        /* Another keyspace is its engine's alone, and a missing name there must not find something else. */
        if (store->keyspace[0])
                return -ENOENT;

        if (find_spelling(store, ref, SPELLINGS_ALL, entry) ||
            entry_peek(store, provenance_find_image(store, ref), entry) >= 0)
                return 0;
        return find_prefix(store, ref, entry);
}

static int refuse_unknown(const lamina_store *store, const char *ref)
{
        struct entry tag;

        if (store->keyspace[0] &&
            ((find(store, SPACE_NAME, NULL, ref, &tag) && entry_type(&tag) == RECORD_TAG) ||
             find_spelling(store, ref, SPELLINGS_USUAL, &tag)))
                return error_set(
                        -ENOENT,
                        "no layer is named \"%.1024s\" in the keyspace \"%s\", which has no tags (give the image's digest)",
                        ref, store->keyspace);
        return error_set(-ENOENT, "no layer or image is named \"%.1024s\"", ref);
}

static bool follow(const lamina_store *store, struct entry *entry, enum record_type type)
{
        return entry_peek(store, entry->record.parent, entry) >= 0 && entry->view.state == SLOT_READY &&
               entry_type(entry) == type;
}

int resolve(const lamina_store *store, const char *ref, struct resolved *ret)
{
        struct entry *entry = &ret->entry;
        slot_id dangling = 0;

        if (!ref)
                return error_set(-EINVAL, "the ref is NULL");

        /* A tag may move, and its old image go, between two of these steps. Then the tag is read again. */
        for (;;) {
                int r = find_any(store, ref, entry);
                slot_id first_target;

                if (r < 0)
                        return r == -ENOENT ? refuse_unknown(store, ref) : r;

                first_target = entry->record.parent;
                ret->tag = entry_type(entry) == RECORD_TAG ? entry->view.id : 0;
                ret->image = ret->layer = 0;

                if (!ret->tag || follow(store, entry, RECORD_IMAGE)) {
                        if (entry_type(entry) == RECORD_IMAGE)
                                ret->image = entry->view.id;
                        if (ret->image && entry->record.parent == 0)
                                return 0;
                        if (!ret->image || follow(store, entry, RECORD_LAYER)) {
                                ret->layer = entry->view.id;
                                return 0;
                        }
                }

                if (first_target == dangling)
                        return error_set(-ENOENT, "\"%s\" refers to an image or a layer that is lost", ref);
                dangling = first_target;
        }
}

int resolve_layer(const lamina_store *store, const char *ref, struct resolved *ret)
{
        int r = resolve(store, ref, ret);

        return r >= 0 && ret->layer == 0 ? error_set(-ENOENT, "the image \"%s\" has no layers", ref) : r;
}

int resolve_id(const lamina_store *store, slot_id id, bool removed_too, struct entry *ret)
{
        if (entry_peek(store, id, ret) < 0 || entry_type(ret) != RECORD_LAYER ||
            ret->view.state != SLOT_READY || (!removed_too && !entry_shows(ret)))
                return error_set(-ENOENT, "no layer has the id %" PRIu64, id);
        return 0;
}

const char *lamina_kind_name(uint32_t kind)
{
        static const char *const names[] = {
                [LAMINA_KIND_COMMITTED] = "committed",
                [LAMINA_KIND_ACTIVE] = "active",
                [LAMINA_KIND_VIEW] = "view",
        };

        return kind < ELEMENTSOF(names) ? names[kind] : NULL;
}
