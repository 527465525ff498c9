/* SPDX-License-Identifier: Apache-2.0 */
#include "layers/catalog.h"

const struct cli_option filter_options[] = {
        { "kind", 'k', "committed|active|view", "Only layers of this kind; may be repeated" },
        { "parent", 'p', "REF", "Only layers directly on this one" },
        { "label", 'l', "KEY[=VALUE]", "Only layers with this label; may be repeated, and all must match" },
        { "older-than", 0, "TIME", "Only layers created more than TIME ago" },
        {},
};

bool filter_given(const struct cli *cli)
{
        for (const struct cli_option *option = filter_options; option->name; option++)
                if (option_given(cli, option->name))
                        return true;
        return false;
}

int filter_parse(struct cli *cli, struct filter *ret)
{
        struct lamina_info parent = { .struct_size = sizeof(parent) };
        uint64_t now = now_usec(CLOCK_REALTIME), age = 0;
        unsigned kinds = 0;

        if (option_choices(cli, "kind", &kinds) || option_duration(cli, "older-than", &age) ||
            option_label_filter(cli, "label", &ret->labels))
                return EXIT_USAGE;
        if (option_given(cli, "kind"))
                ret->kinds = kinds * KIND_BIT(LAMINA_KIND_COMMITTED);
        if (option_given(cli, "older-than"))
                ret->created_before_usec = age < now ? now - age : 1;

        if (cli_open_store_reaped(cli) != 0)
                return EXIT_FAILURE;
        if (option_given(cli, "parent") && lamina_stat(cli->store, option_value(cli, "parent"), &parent) < 0)
                return fail_library();
        ret->parent_id = parent.id;
        return 0;
}

void filter_free(struct filter *filter)
{
        labels_free(&filter->labels);
}

static bool has_label(const struct lamina_label *labels, size_t n, const struct lamina_label *wanted)
{
        for (size_t i = 0; i < n; i++)
                if (streq(labels[i].key, wanted->key))
                        return !wanted->value || streq(labels[i].value, wanted->value);
        return false;
}

/* Returns 1, 0 or a negative errno. */
static int matches(lamina_store *store, const struct filter *filter, const struct lamina_info *info)
{
        _cleanup_free_ struct lamina_label *labels = NULL;
        size_t n = 0;
        int r;

        if ((filter->kinds && !(filter->kinds & KIND_BIT(info->kind))) ||
            (filter->parent_id && info->parent_id != filter->parent_id) ||
            (filter->created_before_usec && info->created_usec >= filter->created_before_usec))
                return 0;
        if (filter->labels.n == 0)
                return 1;

        r = lamina_get_labels(store, info->id, &labels, &n);
        if (r < 0)
                return r == -ENOENT ? 0 : r;
        for (size_t i = 0; i < filter->labels.n; i++)
                if (!has_label(labels, n, &filter->labels.items[i]))
                        return 0;
        return 1;
}

static int compare_entries(const void *left, const void *right)
{
        const struct entry *a = left, *b = right;

        return a->created_usec != b->created_usec ? COMPARE(a->created_usec, b->created_usec)
                                                  : COMPARE(a->id, b->id);
}

int entries_load(lamina_store *store, const struct filter *filter, struct entries *ret)
{
        struct lamina_info info = { .struct_size = sizeof(info) };
        uint64_t cursor = 0;
        int r;

        while ((r = lamina_layer_next(store, filter->list_flags, &cursor, &info)) > 0) {
                r = matches(store, filter, &info);
                if (r < 0)
                        break;
                if (r > 0)
                        *ARRAY_APPEND(ret->items, ret->n) = (struct entry){
                                .id = info.id,
                                .parent_id = info.parent_id,
                                .flags = info.flags,
                                .size = info.size,
                                .created_usec = info.created_usec,
                                .kind = info.kind,
                                .name = format_string("%s", info.name),
                        };
        }
        if (r < 0)
                return fail_library();

        ARRAY_SORT(ret->items, ret->n, compare_entries);
        return 0;
}

void entries_free(struct entries *entries)
{
        for (size_t i = 0; i < entries->n; i++)
                free(entries->items[i].name);
        free(entries->items);
}

static int compare_tags(const void *left, const void *right)
{
        const struct tag *a = left, *b = right;

        return a->owner_id != b->owner_id ? COMPARE(a->owner_id, b->owner_id) : strcmp(a->name, b->name);
}

int tags_load(lamina_store *store, enum tag_owner owner, struct tags *ret)
{
        struct lamina_tag_info info = { .struct_size = sizeof(info) };
        uint64_t cursor = 0;
        int r;

        while ((r = lamina_tag_next(store, &cursor, &info)) > 0)
                *ARRAY_APPEND(ret->items, ret->n) = (struct tag){
                        .owner_id = owner == TAGS_BY_IMAGE ? info.image_id : info.layer_id,
                        .name = format_string("%s", info.name),
                };
        if (r < 0)
                return fail_library();

        ARRAY_SORT(ret->items, ret->n, compare_tags);
        return 0;
}

void tags_free(struct tags *tags)
{
        for (size_t i = 0; i < tags->n; i++)
                free(tags->items[i].name);
        free(tags->items);
}

struct tags tags_of(const struct tags *tags, uint64_t owner_id)
{
        size_t first = 0, end = tags->n;

        while (first < end) {
                size_t middle = first + (end - first) / 2;

                if (tags->items[middle].owner_id < owner_id)
                        first = middle + 1;
                else
                        end = middle;
        }
        while (end < tags->n && tags->items[end].owner_id == owner_id)
                end++;
        return (struct tags){ end > first ? tags->items + first : NULL, end - first };
}

char *tags_join(struct tags tags)
{
        size_t size = 1;
        char *text, *end;

        for (size_t i = 0; i < tags.n; i++)
                size += strlen(tags.items[i].name) + 2;
        text = end = allocate(size, 1);
        for (size_t i = 0; i < tags.n; i++)
                end = stpcpy(stpcpy(end, i > 0 ? ", " : ""), tags.items[i].name);
        return text;
}

void tags_write_json(struct json *json, struct tags tags)
{
        json_begin_array(json, "tags");
        for (size_t i = 0; i < tags.n; i++)
                json_string(json, NULL, tags.items[i].name);
        json_end_array(json);
}
