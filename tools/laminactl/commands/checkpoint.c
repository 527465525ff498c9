/* SPDX-License-Identifier: Apache-2.0 */
#include "images/made.h"
#include "images/tags.h"

static int run(struct cli *cli)
{
        _cleanup_(lamina_releasep) lamina_layer *layer = NULL, *top = NULL;
        const struct lamina_checkpoint_options options = {
                .struct_size = sizeof(options),
                .tag = option_value(cli, "tag"),
                .progress = progress_report,
                .warning = progress_warning,
        };
        uint64_t image_id;
        int r;

        r = extra_tags_check(cli) ?: cli_open_store(cli);
        if (r != 0)
                return r;
        if (lamina_get(cli->store, cli->arguments[0], &layer) < 0)
                return fail_library();

        progress_begin();
        r = lamina_checkpoint(layer, &options, &top, &image_id);
        progress_clear();
        return r < 0 ? fail_library() : made_image_finish(cli, top, image_id);
}

static const struct cli_option options[] = {
        { "tag", 't', "TAG", "Name the checkpoint; may be repeated" },
        {},
};

static const struct example examples[] = {
        { "Keep a workspace's state before a risky step", "laminactl checkpoint --tag work:built work" },
        {},
};

static const struct command command = {
        .name = "checkpoint",
        .topic = TOPIC_IMAGES,
        .arguments = "LAYER",
        .summary = "Make an image of a layer, at the cost of its new changes",
        .description =
                "Makes a durable image of the writable layer as it is now, and prints the ChainID of its top layer. "
                "It stores only what has changed since the layer's last checkpoint. LAYER may be mounted and in use, "
                "but pause its processes if you need a consistent picture. Init files are left out.\n"
                "A checkpoint is an ordinary image: run, export or push it, roll the layer back to it, and remove it "
                "with rm. inspect lists a layer's checkpoints.",
        .min_arguments = 1,
        .max_arguments = 1,
        .options = { options },
        .examples = examples,
        .run = run,
};
REGISTER_COMMAND(command)
