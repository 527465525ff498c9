/* SPDX-License-Identifier: Apache-2.0 */
/* Whether an entry's files are there, and for a deep check, whether they hold what they should. */
#include <string.h>
#include <sys/stat.h>

#include "base/io.h"
#include "check/check.h"
#include "content/content.h"
#include "content/flattened.h"
#include "content/memory.h"
#include "content/size-limit.h"
#include "core/directory.h"
#include "core/handle.h"
#include "layer/image-documents.h"
#include "layer/image.h"

static const char *advice_for(const struct entry *layer)
{
        return layer->record.diff_id ? "import it again" : "save what you need of it, and remove it";
}

/* The mark mends nothing, but keeps the layer from use, and makes the next import replace its files. */
static void found_damage(struct check *check, const struct entry *layer, const char *type)
{
        struct saved_error cause;
        enum mending marked;

        error_save(&cause);
        marked = MEND(check, content_set_flags(check->store, layer->view.id, RECORD_DAMAGED, 0));
        check_found(check, type, marked == MENDING_FAILED ? marked : NOT_MENDED, "%s (%s%s)", cause.message,
                    marked == MENDED ? "marked as damaged: " : "repair the store, then ", advice_for(layer));
}

/* A deep check reads such a layer, and so has the last word on it. */
static bool is_read_later(const struct check *check, const struct entry *layer)
{
        return (check->options.flags & LAMINA_CHECK_DEEP) && layer->record.diff_id;
}

int check_files(struct check *check, const struct entry *entry, void *userdata)
{
        lamina_store *store = check->store;
        char missing[DIRECTORY_PATH_SIZE];

        (void) userdata;
        if (entry_type(entry) == RECORD_IMAGE && !directory_has(store, entry->view.id, IMAGE_CONFIG, S_IFREG))
                check_found(check, "files", NOT_MENDED, "the image's config is missing (import it again)");
        if (entry_type(entry) != RECORD_LAYER || is_read_later(check, entry))
                return 0;

        if (entry->record.flags & RECORD_DAMAGED) {
                check_found(check, "damaged", NOT_MENDED, "it is marked as damaged (%s)", advice_for(entry));
                return 0;
        }

        /* One that has no pin ends with its holder, as its namespace does. */
        if ((entry->record.flags & RECORD_MEMORY) && (entry->view.flags & SLOT_PINNED) &&
            memory_is_lost(store, entry->view.id))
                check_found(
                        check, "memory", NOT_MENDED,
                        "no process has its memory mounted: that has gone with its mount namespace, or belongs to the store that this one is a copy of (remove the layer)");

        /* Nothing was promised of an unverified layer's files, and nothing uses them before they are read. */
        if (!(entry->record.flags & RECORD_UNVERIFIED) && content_missing(store, entry, missing)) {
                (void) error_set(-EBADMSG, STORE_LAYERS "/%s is missing", missing);
                found_damage(check, entry, "files");
        }
        return 0;
}

static int read_layer(struct check *check, const struct entry *layer, void *userdata)
{
        int r = content_verify(check->store, layer->view.id);

        (void) userdata;
        if (r == -EBADMSG || r == -EIO || r == -EUCLEAN) {
                found_damage(check, layer, "content");
                return 0;
        }

        if (r >= 0 && flattened_verify(check->store, layer->view.id) == -EBADMSG)
                check_found(
                        check, "content", MEND(check, flattened_delete(check->store, layer->view.id)),
                        "the merged metadata of its chain is damaged (a repair deletes it, and the next mount makes it again)");

        if (r >= 0 && (layer->record.flags & RECORD_DAMAGED))
                check_found(check, "damaged",
                            MEND(check, content_set_flags(check->store, layer->view.id, 0, RECORD_DAMAGED)),
                            "it is marked as damaged, but its files are sound");
        return r;
}

static int repair_volume(const lamina_store *store, slot_id id)
{
        int r = size_limit_fsck(store, id, true);

        return r == -EAGAIN ? error_set(-EBUSY, "it is in use") : r;
}

static int read_volume(struct check *check, const struct entry *layer, void *userdata)
{
        struct saved_error cause;
        int r;

        (void) userdata;
        if (content_missing(check->store, layer, (char[DIRECTORY_PATH_SIZE]){ 0 }))
                return 0;

        r = size_limit_fsck(check->store, layer->view.id, false);
        error_save(&cause);
        if (r == -EUCLEAN)
                check_found(check, "filesystem", MEND(check, repair_volume(check->store, layer->view.id)),
                            "its own filesystem is damaged: %s", cause.message);
        else if (r < 0 && r != -EAGAIN)
                check_found(check, "filesystem", NOT_MENDED, "its own filesystem cannot be checked: %s",
                            cause.message);
        return 0;
}

static int read_document(struct check *check, slot_id image, const struct digest *digest)
{
        _cleanup_free_ char *text = NULL;
        struct saved_error cause;
        int r = *PROVENANCE_TEXT(digest) ? image_document_read(check->store, image, digest, &text, NULL) : 0;

        if (r >= 0 || r == -ENOMEM)
                return r;

        error_save(&cause);
        check_found(check, "content", NOT_MENDED, "%s (pull or import the image again)", cause.message);
        return 0;
}

static int read_documents(struct check *check, const struct entry *image)
{
        int r = 0;

        for (const struct provenance_item *item = NULL;
             r >= 0 && (item = provenance_next(&image->record, item));)
                r = read_document(check, image->view.id, &item->provenance.manifest)
                            ?: read_document(check, image->view.id, &item->provenance.index);
        return r;
}

static int read_config(struct check *check, const struct entry *image, void *userdata)
{
        lamina_store *store = check->store;
        _cleanup_free_ char *config = NULL;
        struct digest digest;
        size_t size;
        int r;

        (void) userdata;
        r = file_read(store->layers_fd, DIRECTORY_PATH(store, image->view.id, IMAGE_CONFIG), IMAGE_CONFIG_MAX,
                      &config, &size);
        if (r < 0) {
                if (directory_has(store, image->view.id, IMAGE_CONFIG, S_IFREG))
                        check_found(check, "content", NOT_MENDED,
                                    "the image's config is unreadable: %s (import it again)",
                                    strerrordesc_np(-r));
                return 0;
        }

        r = digest_compute(config, size, &digest);
        if (r >= 0 && strcmp(DIGEST_TEXT(&digest), image->record.name) != 0)
                check_found(check, "content", NOT_MENDED,
                            "the image's config differs from its digest (import it again)");
        return r < 0 ? r : read_documents(check, image);
}

/* Reading is slow, so the handle and not ownership keeps the files in place. */
static int read_held(struct check *check, slot_id id, examine_fn examine)
{
        _cleanup_handle_ lamina_layer *handle = NULL;
        int r = handle_take(check->store, id, HOLD_HIDDEN, &handle);

        if (r < 0)
                return r == -ENOENT ? 0 : r;

        /* So that an import or a mount that has it just now does not make us pass it over. */
        (void) entry_wait(check->store, id, check->store->timeout_usec, NULL, NULL);
        return check_entry(check, id, examine, NULL);
}

int check_contents(struct check *check)
{
        uint64_t done = 0, total = 0;
        struct entry entry;
        int r = 0;

        for (uint64_t cursor = 0; entry_next(check->store, RECORD_LAYER, &cursor, &entry);)
                total += entry.record.diff_id ? entry.record.size : 0;

        for (uint64_t cursor = 0; r >= 0 && entry_next(check->store, RECORD_LAYER, &cursor, &entry);)
                if (entry.record.diff_id) {
                        r = check_progress(check, "verify", done, total)
                                    ?: read_held(check, entry.view.id, read_layer);
                        done += entry.record.size;
                } else if (entry.record.kind == LAMINA_KIND_ACTIVE && entry.record.size_limit &&
                           !(entry.record.flags & RECORD_MEMORY)) {
                        r = check_progress(check, "verify", done, total)
                                    ?: read_held(check, entry.view.id, read_volume);
                }

        for (uint64_t cursor = 0; r >= 0 && entry_next(check->store, RECORD_IMAGE, &cursor, &entry);)
                r = read_held(check, entry.view.id, read_config);
        return r;
}
