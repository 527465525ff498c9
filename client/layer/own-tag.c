/* SPDX-License-Identifier: Apache-2.0 */
#include "layer/own-tag.h"

#include "base/text.h"
#include "core/docker-names.h"
#include "core/entry.h"

static bool find_image(const lamina_store *store, const char *tag, struct entry *entry)
{
        return tag && entry_find(store, SPACE_NAME, NULL, tag, entry) >= 0 && entry_shows(entry) &&
               entry_type(entry) == RECORD_TAG && entry_peek(store, entry->record.parent, entry) >= 0;
}

const char *own_tag_ref(const lamina_store *store, const char *tag, char digest[static LAMINA_DIGEST_SIZE])
{
        struct spellings spellings;
        struct entry image;
        bool found;

        if (!store->keyspace[0])
                return tag;

        /* A tag that has moved keeps the spelling that it had. */
        spellings_init(&spellings, tag);
        found = find_image(store, tag, &image);
        for (unsigned i = 0; !found && i < SPELLINGS_ALL; i++)
                found = find_image(store, spellings_get(&spellings, i), &image);
        if (!found)
                return NULL;

        text_copy(digest, LAMINA_DIGEST_SIZE, image.record.name);
        return digest;
}
