/* SPDX-License-Identifier: Apache-2.0 */
#include "output/space.h"

#include "output/format.h"
#include "output/progress.h"
#include "util.h"

char *space_item_name(const struct lamina_space_item *item)
{
        char *name = format_string("%s", item->tags[0] ? item->tags[0] : FORMAT_SHORT(item->digest));

        for (size_t i = 1; item->tags[0] && item->tags[i]; i++) {
                _cleanup_free_ char *shorter = name;

                name = format_string("%s, %s", shorter, item->tags[i]);
        }
        return name;
}

void space_item_write_json(void *json, const struct lamina_space_item *item)
{
        progress_clear();
        json_begin_object(json, NULL);
        json_id(json, "id", item->id);
        json_string(json, "type", item->flags & LAMINA_SPACE_IMAGE ? "image" : "layer");
        json_string(json, "digest", item->digest);

        json_begin_array(json, "tags");
        for (const char *const *tag = item->tags; *tag; tag++)
                json_string(json, NULL, *tag);
        json_end_array(json);

        json_number(json, "size", item->size);
        json_number(json, "own_size", item->own_size);
        json_time(json, "used", item->used_usec);
        json_bool(json, "in_use", item->flags & LAMINA_SPACE_IN_USE);
        json_bool(json, "keep", item->flags & LAMINA_SPACE_KEEP);
        json_end_object(json);
}
