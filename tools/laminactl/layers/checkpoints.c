/* SPDX-License-Identifier: Apache-2.0 */
#include "layers/checkpoints.h"

static int compare(const void *left, const void *right)
{
        const struct checkpoint *a = left, *b = right;

        return COMPARE(a->owner_id, b->owner_id) ?: COMPARE(a->created_usec, b->created_usec);
}

int checkpoints_load(lamina_store *store, struct checkpoints *ret)
{
        struct lamina_image_info image = { .struct_size = sizeof(image) };
        struct lamina_info top = { .struct_size = sizeof(top) };
        uint64_t cursor = 0;
        int r;

        while ((r = lamina_image_next(store, &cursor, &image)) > 0) {
                struct checkpoint *checkpoint;

                if (image.checkpoint_of == 0 || lamina_stat_id(store, image.layer_id, &top) < 0)
                        continue;

                checkpoint = ARRAY_APPEND(ret->items, ret->n);
                *checkpoint = (struct checkpoint){ .owner_id = image.checkpoint_of,
                                                   .image_id = image.id,
                                                   .top_id = top.id,
                                                   .created_usec = image.created_usec };
                memcpy(checkpoint->digest, image.digest, LAMINA_DIGEST_SIZE);
                memcpy(checkpoint->chain_id, top.chain_id, LAMINA_DIGEST_SIZE);
        }
        if (r < 0)
                return fail_library();

        ARRAY_SORT(ret->items, ret->n, compare);
        return ret->n > 0 ? tags_load(store, TAGS_BY_IMAGE, &ret->tags) : 0;
}

void checkpoints_free(struct checkpoints *checkpoints)
{
        free(checkpoints->items);
        tags_free(&checkpoints->tags);
}

struct checkpoints checkpoints_of(const struct checkpoints *all, uint64_t layer_id)
{
        size_t first = 0, end = all->n;

        while (first < end) {
                const size_t middle = (first + end) / 2;

                if (all->items[middle].owner_id < layer_id)
                        first = middle + 1;
                else
                        end = middle;
        }
        while (end < all->n && all->items[end].owner_id == layer_id)
                end++;
        return (struct checkpoints){ end > first ? all->items + first : NULL, end - first, all->tags };
}

void checkpoints_write_json(struct json *json, struct checkpoints checkpoints)
{
        json_begin_array(json, "checkpoints");
        for (size_t i = 0; i < checkpoints.n; i++) {
                const struct checkpoint *checkpoint = &checkpoints.items[i];

                json_begin_object(json, NULL);
                json_string(json, "chain_id", checkpoint->chain_id);
                json_string(json, "image", checkpoint->digest);
                tags_write_json(json, tags_of(&checkpoints.tags, checkpoint->image_id));
                json_time(json, "created", checkpoint->created_usec);
                json_end_object(json);
        }
        json_end_array(json);
}
