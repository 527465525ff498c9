/* SPDX-License-Identifier: Apache-2.0 */
#include "layers/identity.h"

void identity_init(struct identity *identity, lamina_store *store, const struct lamina_image_info *info)
{
        identity->info = *info;

        /* An image whose config is damaged is still described, so that it can be found and removed. */
        if (lamina_image_platform(store, info->id, identity->platform) < 0)
                identity->platform[0] = '\0';
}

void identity_write_json(struct json *json, const struct identity *identity)
{
        json_optional(json, "manifest", identity->info.manifest_digest);
        json_optional(json, "index", identity->info.index_digest);
        json_optional(json, "platform", identity->platform);
}

static int compare_tops(const void *left, const void *right)
{
        const struct lamina_image_info *a = left, *b = right;

        return COMPARE(a->layer_id, b->layer_id);
}

int tops_load(lamina_store *store, struct tops *ret)
{
        struct lamina_image_info info = { .struct_size = sizeof(info) };
        uint64_t cursor = 0;
        int r;

        while ((r = lamina_image_next(store, &cursor, &info)) > 0)
                *ARRAY_APPEND(ret->items, ret->n) = info;
        if (r < 0)
                return fail_library();

        ARRAY_SORT(ret->items, ret->n, compare_tops);
        return 0;
}

void tops_free(struct tops *tops)
{
        free(tops->items);
}

size_t tops_find(const struct tops *tops, uint64_t layer_id, const struct lamina_image_info **ret)
{
        const struct lamina_image_info key = { .layer_id = layer_id }, *first, *end;

        *ret = NULL;
        first = end = tops->n > 0 ? bsearch(&key, tops->items, tops->n, sizeof(key), compare_tops) : NULL;
        if (!first)
                return 0;

        while (first > tops->items && first[-1].layer_id == layer_id)
                first--;
        while (end < tops->items + tops->n && end->layer_id == layer_id)
                end++;

        if (end - first == 1)
                *ret = first;
        return end - first;
}
