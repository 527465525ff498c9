/* SPDX-License-Identifier: Apache-2.0 */
#include "images/made.h"
#include "images/tags.h"

static int choose_image(const struct cli *cli, const lamina_layer *layer, uint64_t *ret)
{
        struct lamina_image_info image = { .struct_size = sizeof(image) };
        const char *given = option_value(cli, "image");

        /* A handle does not say which of the images on a layer the ref named. */
        if (lamina_image_stat(cli->store, given ? given : cli->arguments[0], &image) < 0)
                return given ? fail_library() : 0;
        if (given || (image.layer_id == lamina_layer_id(layer) && !option_given(cli, "rebase")))
                *ret = image.id;
        return 0;
}

static int run(struct cli *cli)
{
        _cleanup_(lamina_releasep) lamina_layer *layer = NULL, *committed = NULL;
        struct lamina_commit_options options = {
                .struct_size = sizeof(options),
                .flags = option_given(cli, "flatten") ? LAMINA_COMMIT_FLATTEN : 0,
                .tag = option_value(cli, "tag"),
                .squash_onto = option_value(cli, "squash-onto"),
                .rebase_onto = option_value(cli, "rebase"),
                .comment = option_value(cli, "message"),
                .progress = progress_report,
                .warning = progress_warning,
        };
        _cleanup_(labels_free) struct labels labels = {};
        uint64_t image_id;
        int r;

        if (options.squash_onto && option_given(cli, "flatten"))
                return fail_usage(cli, "--squash-onto and --flatten exclude each other");
        if (options.rebase_onto && option_given(cli, "flatten"))
                return fail_usage(cli, "--rebase and --flatten exclude each other");
        if (option_labels(cli, "label", &labels) != 0)
                return EXIT_USAGE;
        options.labels = labels.items;
        options.n_labels = labels.n;

        r = extra_tags_check(cli) ?: cli_open_store(cli);
        if (r != 0)
                return r;
        if (lamina_get(cli->store, cli->arguments[0], &layer) < 0)
                return fail_library();
        if (choose_image(cli, layer, &options.image_id) != 0)
                return EXIT_FAILURE;

        progress_begin();
        r = lamina_commit(layer, &options, &committed, &image_id);
        progress_clear();
        return r < 0 ? fail_library() : made_image_finish(cli, committed, image_id);
}

static const struct cli_option options[] = {
        { "tag", 't', "NAME", "Name the new image; may be repeated" },
        { "label", 'l', "KEY=VALUE", "Label the new image; may be repeated" },
        { "message", 'm', "TEXT", "Put a comment in the image's history" },
        { "image", 0, "REF", "Extend this image's config, and not that of the one LAYER came from" },
        { "squash-onto", 0, "REF", "Make one layer of all that lies above this ancestor" },
        { "rebase", 0, "REF", "Put the new layer on this image, and extend its config" },
        { "flatten", 0, NULL, "Make one base layer of the whole stack" },
        {},
};

static const struct example examples[] = {
        { "Keep a container's changes as an image", "laminactl commit --tag web:v2 web-1" },
        { "Renew a nightly cache without growing its stack",
          "laminactl commit --squash-onto debian --tag cache job-7" },
        { "Move a cache layer to a new base", "laminactl commit --rebase debian:tonight --tag cache cache" },
        { "Get the same ChainID whenever the work was done",
          "SOURCE_DATE_EPOCH=1700000000 laminactl commit job-7" },
        {},
};

static const struct command command = {
        .name = "commit",
        .topic = TOPIC_IMAGES,
        .arguments = "LAYER",
        .summary = "Make an image of a layer's changes",
        .description =
                "Makes a durable committed layer of the changes, and an image whose config extends the one that LAYER "
                "came from. Prints the new ChainID. LAYER stays usable and may be mounted, but pause its processes "
                "if you need a consistent picture.\n"
                "The same changes give the same ChainID. With SOURCE_DATE_EPOCH set, no file is dated later than "
                "that, and the image gets that time.",
        .min_arguments = 1,
        .max_arguments = 1,
        .options = { options },
        .examples = examples,
        .run = run,
};
REGISTER_COMMAND(command)
