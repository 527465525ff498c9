/* SPDX-License-Identifier: Apache-2.0 */
#include "layers/details.h"

struct images {
        struct image_details *items;
        size_t n;
};

static void images_free(struct images *images)
{
        for (size_t i = 0; i < images->n; i++)
                image_details_free(&images->items[i]);
        free(images->items);
}

/* By first tag, with the untagged ones last. */
static int compare_images(const void *left, const void *right)
{
        const struct image_details *a = left, *b = right;

        if (a->tags.n > 0 && b->tags.n > 0)
                return strcmp(a->tags.items[0].name, b->tags.items[0].name);
        return a->tags.n != b->tags.n ? COMPARE(b->tags.n, a->tags.n)
                                      : COMPARE(a->info.created_usec, b->info.created_usec);
}

static int images_load(lamina_store *store, const struct tags *tags, struct images *ret)
{
        struct lamina_image_info info = { .struct_size = sizeof(info) };
        uint64_t cursor = 0;
        int r;

        while ((r = lamina_image_next(store, &cursor, &info)) > 0) {
                r = image_details_load(store, info.id, tags, ARRAY_APPEND(ret->items, ret->n));
                if (r == -ENOENT)
                        image_details_free(&ret->items[--ret->n]);
                else if (r < 0)
                        break;
        }
        if (r < 0)
                return fail_library();

        ARRAY_SORT(ret->items, ret->n, compare_images);
        return 0;
}

static void add_row(struct table *table, lamina_store *store, const struct image_details *image,
                    const char *tag)
{
        struct lamina_image_info named = image->info;
        const char *came_as;

        /* Two tags of one image may have come as different manifests. */
        if (tag && (lamina_image_stat(store, tag, &named) < 0 || named.id != image->info.id))
                named = image->info;
        came_as = *named.index_digest ? named.index_digest : named.manifest_digest;

        table_add(table, tag ? tag : "-");
        table_style_last(table, tag ? STYLE_CYAN : STYLE_DIM);
        table_add(table, FORMAT_SHORT(image->info.digest));
        table_add(table, image->n_layers > 0 ? FORMAT_SHORT(image->layers[0]) : "-");
        table_addf(table, "%zu", image->n_layers);
        table_add(table, FORMAT_SIZE(image->info.size));
        table_add(table, FORMAT_AGE(image->info.created_usec));
        table_add(table, FORMAT_AGE(image->info.used_usec));
        table_add(table, *image->identity.platform ? image->identity.platform : "-");
        table_add(table, *came_as ? FORMAT_SHORT(came_as) : "-");
}

static void print_images(lamina_store *store, const struct images *images, bool quiet)
{
        _cleanup_(table_free) struct table table = {
                .titles = { "TAG", "IMAGE", "TOP LAYER", ">LAYERS", ">SIZE", "ADDED", "USED", "PLATFORM",
                            "DIGEST" },
        };

        for (size_t i = 0; i < images->n; i++) {
                const struct image_details *image = &images->items[i];

                for (size_t j = 0; j == 0 || j < image->tags.n; j++) {
                        const char *tag = j < image->tags.n ? image->tags.items[j].name : NULL;

                        if (quiet)
                                print_line(tag ? tag : image->info.digest);
                        else
                                add_row(&table, store, image, tag);
                }
        }
        if (!quiet)
                table_print(&table);
}

static int run(struct cli *cli)
{
        _cleanup_(images_free) struct images images = {};
        _cleanup_(tags_free) struct tags tags = {};
        struct json json = {};

        option_warn_unused(cli, "keyspace", "on images, which are in none");
        if (cli_open_store_to_look(cli) || tags_load(cli->store, TAGS_BY_IMAGE, &tags) ||
            images_load(cli->store, &tags, &images))
                return EXIT_FAILURE;

        if (!cli->json) {
                print_images(cli->store, &images, option_given(cli, "quiet"));
                return 0;
        }
        option_warn_unused(cli, "quiet", "with --json");
        json_begin_array(&json, NULL);
        for (size_t i = 0; i < images.n; i++)
                image_details_write_json(&json, &images.items[i]);
        json_end_array(&json);
        return 0;
}

static const struct cli_option options[] = {
        { "quiet", 'q', NULL, "Print only the tags, and the digests of untagged images" },
        {},
};

static const struct example examples[] = {
        { "See what there is to run", "laminactl images" },
        {},
};

static const struct command command = {
        .name = "images",
        .topic = TOPIC_IMAGES,
        .summary = "List images",
        .description =
                "The table has a row for each tag. A size counts all of an image's layers, shared or not. "
                "DIGEST is that of the index that the tag came as, or else of its manifest. "
                "With --json the result is an array of what inspect --image prints.",
        .options = { options },
        .examples = examples,
        .run = run,
};
REGISTER_COMMAND(command)
