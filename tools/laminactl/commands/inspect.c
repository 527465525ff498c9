/* SPDX-License-Identifier: Apache-2.0 */
#include "layers/details.h"

static void add_field(struct table *table, const char *name, const char *value)
{
        if (!*value)
                return;
        table_add(table, name);
        table_style_last(table, STYLE_BOLD);
        table_add(table, value);
}

#define ADD_FIELDF(table, name, ...)                                                                         \
        do {                                                                                                 \
                _cleanup_free_ char *value_ = format_string(__VA_ARGS__);                                    \
                add_field(table, name, value_);                                                              \
        } while (0)

static void add_time(struct table *table, const char *name, uint64_t usec)
{
        if (usec != 0)
                ADD_FIELDF(table, name, "%.19sZ (%s)", FORMAT_TIMESTAMP(usec), FORMAT_AGE(usec));
}

static void add_tags_and_labels(struct table *table, struct tags tags, const struct lamina_label *labels,
                                size_t n_labels)
{
        for (size_t i = 0; i < tags.n; i++)
                add_field(table, "Tag", tags.items[i].name);
        for (size_t i = 0; i < n_labels; i++)
                ADD_FIELDF(table, "Label", "%s=%s", labels[i].key, labels[i].value);
}

static void add_identity(struct table *table, const struct identity *identity)
{
        add_field(table, "Image", identity->info.digest);
        add_field(table, "Manifest", identity->info.manifest_digest);
        add_field(table, "Index", identity->info.index_digest);
        add_field(table, "Platform", identity->platform);
}

static void add_users(struct table *table, lamina_store *store, const struct layer_details *layer)
{
        struct lamina_client_info holder = { .struct_size = sizeof(holder) };

        for (size_t i = 0; i < layer->n_mounts; i++) {
                const struct lamina_mount_info *mount = &layer->mounts[i];
                const char *place = *mount->path ? mount->path : "detached";
                const char *access = mount->flags & LAMINA_MOUNT_READ_ONLY ? "read-only" : "writable";

                if (mount->pid != 0)
                        ADD_FIELDF(table, "Mount", "%s (%s, by process %" PRIu64 ")", place, access,
                                   mount->pid);
                else
                        ADD_FIELDF(table, "Mount", "%s (%s, lasting)", place, access);
        }
        for (uint64_t cursor = 0; lamina_holder_next(store, layer->info.id, &cursor, &holder) > 0;)
                ADD_FIELDF(table, "Held by", "process %" PRIu64 " (%s)", holder.pid, holder.command);
}

static void add_checkpoints(struct table *table, struct checkpoints checkpoints)
{
        for (size_t i = 0; i < checkpoints.n; i++) {
                const struct checkpoint *checkpoint = &checkpoints.items[i];
                _cleanup_free_ char *tags = tags_join(tags_of(&checkpoints.tags, checkpoint->image_id));

                ADD_FIELDF(table, "Checkpoint", "%s (%s%s%s)", checkpoint->chain_id, tags, *tags ? ", " : "",
                           FORMAT_AGE(checkpoint->created_usec));
        }
}

static void print_layer(lamina_store *store, const struct layer_details *layer)
{
        _cleanup_(table_free) struct table table = { .titles = { "", "" } };
        struct lamina_image_info image = { .struct_size = sizeof(image) };
        const struct lamina_info *info = &layer->info;
        char state[LAYER_STATE_SIZE];

        add_field(&table, "Name", info->name);
        ADD_FIELDF(&table, "Id", "%" PRIu64, info->id);
        add_field(&table, "Keyspace", info->keyspace);
        add_field(&table, "Kind", lamina_kind_name(info->kind));
        add_field(&table, "State", layer_state(state, info->flags));
        add_identity(&table, &layer->image);
        if (info->image_id != 0 && lamina_image_stat_id(store, info->image_id, &image) >= 0)
                add_field(&table, "Image", image.digest);
        add_field(&table, "ChainID", info->chain_id);
        add_field(&table, "DiffID", info->diff_id);
        add_field(&table, "Parent", layer->parent.name);
        ADD_FIELDF(&table, "Depth", "%" PRIu32, info->depth);
        if (layer->measured)
                ADD_FIELDF(&table, "Size", "%s, %" PRIu64 " inodes", FORMAT_SIZE(info->size), info->inodes);
        if (layer_form(info)[0])
                ADD_FIELDF(&table, "Form", "%s%s%s", layer_form(info),
                           info->disk_size ? ", on the disk " : "",
                           info->disk_size ? FORMAT_SIZE(info->disk_size) : "");
        if (info->size_limit != 0)
                add_field(&table, "Limit", FORMAT_SIZE(info->size_limit));
        add_time(&table, "Created", info->created_usec);
        add_time(&table, "Used", info->used_usec);
        add_tags_and_labels(&table, layer->tags, layer->labels, layer->n_labels);
        add_checkpoints(&table, layer->checkpoints);
        add_users(&table, store, layer);
        table_print(&table);
}

static int inspect_layer(struct cli *cli, const struct lamina_info *found,
                         const struct lamina_image_info *image)
{
        _cleanup_(layer_details_free) struct layer_details layer = {};
        _cleanup_(checkpoints_free) struct checkpoints checkpoints = {};
        _cleanup_(tags_free) struct tags tags = {};
        unsigned flags = option_given(cli, "size") ? DETAILS_MEASURE : 0;
        struct json json = {};

        if (found->kind == LAMINA_KIND_COMMITTED && tags_load(cli->store, TAGS_BY_LAYER, &tags) != 0)
                return EXIT_FAILURE;
        if (layer_details_load(cli->store, found->id, &tags, flags, &layer) < 0)
                return fail_library();
        if (image->layer_id == found->id)
                identity_init(&layer.image, cli->store, image);

        if (found->kind == LAMINA_KIND_ACTIVE && checkpoints_load(cli->store, &checkpoints) != 0)
                return EXIT_FAILURE;
        layer.checkpoints = checkpoints_of(&checkpoints, found->id);

        if (cli->json)
                layer_details_write_json(&json, &layer);
        else
                print_layer(cli->store, &layer);
        return 0;
}

static int inspect_image(struct cli *cli, const struct lamina_image_info *found)
{
        _cleanup_(table_free) struct table table = { .titles = { "", "" } };
        _cleanup_(image_details_free) struct image_details image = {};
        _cleanup_(tags_free) struct tags tags = {};
        struct json json = {};

        if (tags_load(cli->store, TAGS_BY_IMAGE, &tags) != 0)
                return EXIT_FAILURE;
        if (image_details_load(cli->store, found->id, &tags, &image) < 0)
                return fail_library();

        /* The name decides which of its manifests is meant. */
        image.identity.info = *found;
        if (cli->json) {
                image_details_write_json(&json, &image);
                return 0;
        }

        add_identity(&table, &image.identity);
        ADD_FIELDF(&table, "Id", "%" PRIu64, found->id);
        add_field(&table, "Size", FORMAT_SIZE(image.info.size));
        add_time(&table, "Added", image.info.created_usec);
        add_time(&table, "Used", image.info.used_usec);
        add_tags_and_labels(&table, image.tags, image.labels, image.n_labels);
        for (size_t i = image.n_layers; i > 0; i--)
                add_field(&table, "Layer", image.layers[i - 1]);
        table_print(&table);
        return 0;
}

/* Takes over `text`. */
static int print_document(char *text, size_t size)
{
        if (!isatty(STDOUT_FILENO))
                fwrite(text, 1, size, stdout);
        else
                for (char *rest = text; rest && *rest;)
                        print_line(strsep(&rest, "\n"));
        free(text);
        return 0;
}

static int print_config(struct cli *cli, const struct lamina_image_info *image, uint64_t layer_id)
{
        size_t size;
        char *text;

        if (image->id != 0)
                return lamina_image_config(cli->store, image->id, &text, &size) < 0
                               ? fail_library()
                               : print_document(text, size);
        if (lamina_layer_config(cli->store, layer_id, &text, &size) < 0)
                return fail("\"%s\" is a layer, not an image: %s", cli->arguments[0], lamina_last_error());
        return print_document(text, size);
}

static int print_manifest(struct cli *cli, const struct lamina_image_info *image)
{
        size_t size;
        char *text;

        if (!*image->manifest_digest)
                return fail("\"%s\" came with no manifest", cli->arguments[0]);
        return lamina_image_manifest(cli->store, image->manifest_digest, &text, &size) < 0
                       ? fail_library()
                       : print_document(text, size);
}

/* Leaves `image` alone if the ref is a layer that is no image's top, and is not `wanted` to be. */
static int find_image_on(struct cli *cli, const struct lamina_info *layer, bool wanted,
                         struct lamina_image_info *image)
{
        _cleanup_(tops_free) struct tops tops = {};
        const struct lamina_image_info *found;
        size_t n;

        if (*layer->chain_id && tops_load(cli->store, &tops) != 0)
                return EXIT_FAILURE;

        n = tops_find(&tops, layer->id, &found);
        if (found)
                *image = *found;
        else if (wanted)
                return fail("\"%s\" is a layer, not an image%s", cli->arguments[0],
                            n > 1 ? ", and several images have it on top (name one by its tag or digest)"
                                  : "");
        return 0;
}

static int run(struct cli *cli)
{
        struct lamina_image_info image = { .struct_size = sizeof(image) };
        struct lamina_info layer = { .struct_size = sizeof(layer) };
        const bool config = option_given(cli, "config"), manifest = option_given(cli, "manifest");
        const bool wants_image = manifest || (!config && option_given(cli, "image"));
        const char *ref = cli->arguments[0];

        if (config && manifest)
                return fail_usage(cli, "--config and --manifest exclude each other");
        if (cli_open_store_reaped(cli) != 0)
                return EXIT_FAILURE;

        if (lamina_image_stat(cli->store, ref, &image) < 0 || image.layer_id != 0) {
                if (lamina_stat(cli->store, ref, &layer) < 0)
                        return fail_library();
                if (image.id == 0 && find_image_on(cli, &layer, wants_image, &image) != 0)
                        return EXIT_FAILURE;
                if (!config && !wants_image)
                        return inspect_layer(cli, &layer, &image);
        }

        option_warn_unused(cli, "size", "on an image");
        if (!config && !manifest)
                return inspect_image(cli, &image);

        option_warn_unused(cli, "image", config ? "with --config" : "with --manifest");
        return config ? print_config(cli, &image, layer.id) : print_manifest(cli, &image);
}

static const struct cli_option options[] = {
        { "image", 'i', NULL, "Describe the image itself, with all its layers" },
        { "config", 0, NULL, "Print the config of the image, or of the one that a layer was made from" },
        { "manifest", 0, NULL, "Print the manifest that the image came as, byte for byte" },
        { "size", 's', NULL, "Measure a writable layer, which reads its directories" },
        {},
};

static const struct example examples[] = {
        { "See where a layer is mounted, and how much it has written", "laminactl inspect --size web-1" },
        { "An image and its layers, for a script", "laminactl inspect --json --image debian" },
        {},
};

static const struct command command = {
        .name = "inspect",
        .topic = TOPIC_QUERIES,
        .arguments = "REF",
        .summary = "Describe a layer or an image",
        .description =
                "An image stands for its top layer, unless --image is given or it has no layers. A ChainID stands for the image that has that top layer, if only one has.",
        .min_arguments = 1,
        .max_arguments = 1,
        .options = { options },
        .examples = examples,
        .run = run,
};
REGISTER_COMMAND(command)
