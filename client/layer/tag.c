/* SPDX-License-Identifier: Apache-2.0 */
#include "layer/tag.h"

#include <inttypes.h>
#include <string.h>

#include "base/sized.h"
#include "base/text.h"
#include "content/unflushed.h"
#include "core/docker-names.h"
#include "core/event.h"
#include "core/handle.h"
#include "core/last-use.h"
#include "core/resolve.h"
#include "layer/base-image.h"
#include "layer/image.h"
#include "layer/keep.h"
#include "shm/link.h"
#include "shm/wait.h"

/* What a tag is to name. */
struct target {
        slot_id image;
        struct provenance provenance; /* zeros for none */
};

static struct bytes provenance_field(const struct target *target)
{
        const bool known = !provenance_equal(&target->provenance, &(struct provenance){ 0 });

        return (struct bytes){ &target->provenance, known ? sizeof(target->provenance) : 0 };
}

static slot_id top_of(const lamina_store *store, slot_id image)
{
        struct entry entry;

        return entry_peek(store, image, &entry) < 0 ? 0 : entry.record.parent;
}

static void announce(lamina_store *store, enum lamina_event_type type, slot_id image, const char *name)
{
        event_emit(store, type, top_of(store, image),
                   &(struct record){ .kind = LAMINA_KIND_COMMITTED, .name = name });
}

/* -EEXIST gives the entry that has the name. */
static int create(lamina_store *store, const struct target *target, const char *name, slot_id *ret_rival)
{
        const slot_id image = target->image;
        const struct record record = {
                .space = SPACE_NAME,
                .name = name,
                .parent = image,
                .provenance = provenance_field(target),
                .created_usec = clock_usec(CLOCK_REALTIME),
        };
        slot_id id;
        int r;

        r = entry_reserve(store, OPERATION_CREATE, &id);
        if (r < 0)
                return r;

        r = entry_link(store, id, LINK_PARENT, image, true);
        if (r >= 0)
                r = entry_name(store, id, &record, RECORD_TAG | SLOT_PINNED | SLOT_LEAF, ret_rival);
        if (r >= 0)
                r = entry_save(store, id);
        if (r < 0) {
                entry_discard(store, id);
                return r;
        }

        entry_publish(store, id);
        announce(store, LAMINA_EVENT_TAGGED, image, name);
        entry_end(store, id);
        return 0;
}

/* The image stays the same, but it may have come as another manifest. */
static int renew_owned(lamina_store *store, struct entry *tag, const struct target *target)
{
        const struct provenance old = provenance_in_tag(&tag->record);

        tag->record.provenance = provenance_field(target);
        if (tag->record.provenance.size == 0 || provenance_equal(&old, &target->provenance))
                return 0;
        return entry_update(store, tag->view.id, &tag->record, tag->view.flags);
}

/* The tag links to both images until the new record shows, so either one that a reader finds is alive. */
static int move_owned(lamina_store *store, slot_id id, const struct target *target)
{
        const slot_id image = target->image;
        unsigned spare = link_get(store->segment, id, 0) != 0;
        slot_id previous;
        bool kept;
        ENTRY(tag);
        int r;

        r = entry_load(store, id, &tag);
        if (r < 0 || !entry_shows(&tag))
                return r < 0 ? r : -ENOENT;

        previous = tag.record.parent;
        if (previous == image)
                return renew_owned(store, &tag, target);

        /* The old image stays, as it would in Docker, until it is removed or pruned. */
        kept = tag.record.flags & RECORD_KEEPS;
        r = entry_change_flags(store, previous, SLOT_PINNED, 0);
        if (r >= 0 || r == -ENOENT)
                r = keep_follow_tag(store, &tag.record, image) ?: entry_link(store, id, spare, image, true);
        if (r < 0)
                return r;

        tag.record.parent = image;
        tag.record.provenance = provenance_field(target);
        tag.record.updated_usec = clock_usec(CLOCK_REALTIME);
        r = entry_update(store, id, &tag.record, tag.view.flags);
        if (r < 0) {
                /* The disk may name the new image, so entry_end() drops that link only after it has undone
                 * this. */
                entry_mark(store, id, MARK_WRITING, 0);
                return r;
        }

        announce(store, LAMINA_EVENT_UNTAGGED, previous, tag.record.name);
        announce(store, LAMINA_EVENT_TAGGED, image, tag.record.name);
        r = tag.record.flags & RECORD_KEEPS ? keep_confirm(store, image, "yes") : 0;
        if (kept)
                keep_release(store, previous);
        entry_unlink(store, id, !spare);
        return r;
}

static int move(lamina_store *store, slot_id id, const struct target *target)
{
        int r = entry_begin(store, id, OPERATION_UPDATE);

        if (r < 0)
                return r;

        r = move_owned(store, id, target);
        entry_end(store, id);
        return r;
}

static int set_as_spelt(lamina_store *store, const struct target *target, const char *name)
{
        for (;;) {
                struct entry rival;
                slot_id id = 0;
                int r;

                r = create(store, target, name, &id);
                if (r != -EEXIST)
                        return r;

                r = entry_peek(store, id, &rival);
                if (r >= 0 && entry_type(&rival) != RECORD_TAG)
                        return error_set(-EEXIST, "a layer of that name already exists");

                /* Another may be creating this very tag. Ours then moves it. */
                if (r < 0 || rival.view.state != SLOT_READY)
                        r = entry_wait(store, id, store->timeout_usec, NULL, NULL) ?: -ENOENT;
                else
                        r = move(store, id, target);
                if (r != -ENOENT)
                        return r;
        }
}

static slot_id find_tag(const lamina_store *store, const char *name)
{
        struct entry tag;

        return name && entry_find(store, SPACE_NAME, NULL, name, &tag) >= 0 && entry_shows(&tag) &&
                               entry_type(&tag) == RECORD_TAG
                       ? tag.view.id
                       : 0;
}

/* In an order that is the same for every spelling. Returns their number. */
static size_t find_spellings(const lamina_store *store, const char *name,
                             slot_id ids[static SPELLINGS_ALL + 1])
{
        slot_id exact = find_tag(store, name);
        struct spellings spellings;
        size_t n = 0;

        spellings_init(&spellings, name);
        for (unsigned i = 0; i < SPELLINGS_ALL; i++) {
                ids[n] = find_tag(store, spellings_get(&spellings, i));
                if (ids[n] == exact)
                        exact = 0;
                n += ids[n] != 0;
        }

        ids[n] = exact;
        return n + (exact != 0);
}

/* lamina.keep was given to the name, so the spelling that stays takes it over from one that is to go. */
static int take_over_keep(lamina_store *store, slot_id id, slot_id leaving)
{
        struct entry tag;
        int r;

        if (entry_peek(store, leaving, &tag) < 0 || !(tag.record.flags & RECORD_KEEPS))
                return 0;

        r = entry_begin(store, id, OPERATION_UPDATE);
        if (r < 0)
                return r;

        r = entry_peek(store, id, &tag) >= 0 && entry_shows(&tag) ? keep_set_named(store, id, true) : -ENOENT;
        entry_end(store, id);
        return r;
}

/* All move before any goes, so that a kill leaves no spelling that finds nothing. */
static int move_and_merge(lamina_store *store, const struct target *target, const slot_id *ids, size_t n)
{
        int r = 0;

        for (size_t i = 0; i < n && r >= 0; i++)
                r = move(store, ids[i], target);
        for (size_t i = 1; i < n && r >= 0; i++)
                r = take_over_keep(store, ids[0], ids[i])
                            ?: tag_drop(store, ids[i], target->image, DELETE_QUICKLY);
        return r;
}

static int check_no_layer(const lamina_store *store, const char *name)
{
        struct entry entry;

        if (entry_find(store, SPACE_NAME, NULL, name, &entry) >= 0 && entry_shows(&entry) &&
            entry_type(&entry) != RECORD_TAG)
                return error_set(-EEXIST, "a layer of that name already exists");
        return 0;
}

/*
 * A store has two spellings of a name if the first release wrote them, or two clients have just created them
 * at once. Each creator looks again afterwards, so one of them sees both.
 */
static int set(lamina_store *store, const struct target *target, const char *name)
{
        slot_id ids[SPELLINGS_ALL + 1];
        int r = check_no_layer(store, name);

        while (r >= 0) {
                size_t n = find_spellings(store, name, ids);

                if (n == 0) {
                        r = set_as_spelt(store, target, name);
                        n = find_spellings(store, name, ids);
                        if (r < 0 || n <= 1)
                                break;
                }

                r = move_and_merge(store, target, ids, n);
                if (r != -ENOENT)
                        break;
                r = 0;
        }
        return r;
}

static int refuse_false_digest(void)
{
        return error_set(-EINVAL, "the digest in the name is not that of the image's manifest or index");
}

int tag_check_usable(const lamina_store *store, const char *name)
{
        int r = name_check(name) ?: check_no_layer(store, name);

        return r < 0 ? error_prefix(r, "cannot set the tag \"%.256s\"", name ?: "") : 0;
}

int tag_check(const lamina_store *store, const char *name, const struct provenance *provenance)
{
        int r = tag_check_usable(store, name);
        struct digest digest;

        if (r >= 0 && docker_name_digest(name, &digest) &&
            !(provenance && provenance_has(provenance, &digest)))
                return error_prefix(refuse_false_digest(), "cannot set the tag \"%.256s\"", name);
        return r;
}

int tag_set_with(lamina_store *store, slot_id image, const char *name, const struct provenance *provenance)
{
        int r = name_check(name) ?: set(store, &(struct target){ image, *provenance }, name);

        return r < 0 ? error_prefix(r, "cannot set the tag \"%.256s\"", name ?: "") : 0;
}

int tag_set(lamina_store *store, slot_id image, const char *name)
{
        return tag_set_with(store, image, name, &(struct provenance){ 0 });
}

int tag_drop(lamina_store *store, slot_id id, slot_id image, enum delete_pace pace)
{
        struct entry tag;
        int r;

        r = entry_begin(store, id, OPERATION_REMOVE);
        if (r < 0)
                return r;

        r = entry_peek(store, id, &tag);
        if (r >= 0 && (!entry_shows(&tag) || tag.record.parent != image))
                r = -ENOENT;
        if (r >= 0)
                r = entry_update(store, id, NULL, (tag.view.flags & ~SLOT_PINNED) | SLOT_HIDDEN);
        if (r >= 0)
                announce(store, LAMINA_EVENT_UNTAGGED, image, tag.record.name);
        if (r >= 0 && (tag.record.flags & RECORD_KEEPS))
                keep_release(store, image);

        entry_end_at(store, id, pace);
        return r;
}

static int make_image_on(lamina_store *store, lamina_layer *top, lamina_layer **ret)
{
        _cleanup_free_ char *base = NULL;
        size_t size = 0;
        int r;

        r = top->chain_id[0] ? base_config_read(store, top->id, &base, &size) : 0;
        return r < 0 ? r : image_derive(store, top, (struct bytes){ base, size }, ret);
}

static int hold_image(lamina_store *store, const char *ref, lamina_layer **ret,
                      struct provenance *ret_provenance)
{
        struct resolved found;
        int r;

        do {
                _cleanup_handle_ lamina_layer *top = NULL;

                *ret_provenance = (struct provenance){ 0 };
                r = resolve(store, ref, &found);
                if (r >= 0 && found.image == 0)
                        r = base_image_on(store, found.layer, &found.image);
                if (r < 0)
                        return r;

                r = found.image ? provenance_of(store, found.image, found.tag, ref, ret_provenance) : 0;
                if (r >= 0)
                        r = handle_take(store, found.image ?: found.layer, HOLD_VISIBLE,
                                        found.image ? ret : &top);
                if (r >= 0 && found.image == 0)
                        return make_image_on(store, top, ret);
        } while (r == -ENOENT);

        return r;
}

/*
 * A name with a digest says itself which manifest it stands for. A program that fetches images by itself, as
 * the first release does through the service, keeps no manifest. It gives the image's digest as the ref, and
 * is taken at its word.
 */
static int follow_digest(const lamina_store *store, const char *ref, const char *name, struct target *target)
{
        const bool has_manifest = provenance_field(target).size > 0;
        struct digest digest;
        int r;

        if (!docker_name_digest(name, &digest) || provenance_has(&target->provenance, &digest))
                return 0;

        r = provenance_of(store, target->image, 0, name, &target->provenance);
        if (r >= 0 && provenance_field(target).size == 0 && has_manifest && !digest_parse(ref, &digest))
                return refuse_false_digest();
        return r;
}

int tag_ref(lamina_store *store, const char *ref, const char *name)
{
        _cleanup_handle_ lamina_layer *image = NULL;
        struct target target;
        int r;

        r = hold_image(store, ref, &image, &target.provenance);
        if (r < 0)
                return r;

        target.image = image->id;
        r = follow_digest(store, ref, name, &target);
        if (r >= 0)
                r = unflushed_sync(store, top_of(store, image->id));
        if (r < 0)
                return r;

        /* An eviction that was planned before this sees either our handle or the new time. */
        last_use_touch(store, top_of(store, image->id) ?: image->id, true);
        return set(store, &target, name);
}

struct names {
        char *text; /* each with its NUL */
        size_t size;
        size_t n;
};

static int gather(const lamina_store *store, slot_id id, struct names *names)
{
        struct entry child;

        for (uint32_t cursor = 0; entry_next_landmark(store, id, &cursor, &child);) {
                size_t size = strlen(child.record.name) + 1;
                char *text;

                if (entry_type(&child) == RECORD_IMAGE && gather(store, child.view.id, names) < 0)
                        return -ENOMEM;
                if (entry_type(&child) != RECORD_TAG || !entry_shows(&child))
                        continue;

                text = realloc(names->text, names->size + size);
                if (!text)
                        return -ENOMEM;

                memcpy(text + names->size, child.record.name, size);
                *names = (struct names){ text, names->size + size, names->n + 1 };
        }
        return 0;
}

static int compare_names(const void *a, const void *b)
{
        return strcmp(*(char *const *) a, *(char *const *) b);
}

int lamina_get_tags(lamina_store *store, uint64_t id, char ***ret)
{
        struct names names = { 0 };
        struct entry entry;
        char **list = NULL;
        int r;

        r = ret ? store_check(store) : error_set(-EINVAL, "the place for the tags is NULL");
        if (r < 0)
                return r;
        if (entry_peek(store, id, &entry) < 0 || entry.view.state != SLOT_READY)
                return error_set(-ENOENT, "no layer or image has the id %" PRIu64, id);

        if (!record_is_content(&entry.record) || gather(store, id, &names) >= 0)
                list = calloc(1, (names.n + 1) * sizeof(char *) + names.size);

        if (list && names.n > 0) {
                list[0] = memcpy(list + names.n + 1, names.text, names.size);
                for (size_t i = 1; i < names.n; i++)
                        list[i] = list[i - 1] + strlen(list[i - 1]) + 1;
                qsort(list, names.n, sizeof(char *), compare_names);
        }

        free(names.text);
        if (!list)
                return error_oom();

        *ret = list;
        return 0;
}

int lamina_tag_next(lamina_store *store, uint64_t *cursor, struct lamina_tag_info *info)
{
        struct lamina_tag_info next = { 0 };
        struct entry tag;
        int r;

        r = store_check_cursor(store, cursor);
        if (r < 0)
                return r;

        do
                if (!entry_next(store, RECORD_TAG, cursor, &tag))
                        return 0;
        while (!entry_shows(&tag));

        next.image_id = tag.record.parent;
        next.layer_id = top_of(store, tag.record.parent);
        text_copy(next.name, sizeof(next.name), tag.record.name);
        return result_write(info, &next, sizeof(next)) ?: 1;
}
