/* SPDX-License-Identifier: Apache-2.0 */
#include "images/transfer.h"

static const struct cli_option options[] = {
        MIRROR_OPTION,
        { "whole", 0, NULL, "Download all of a zstd:chunked layer, not just new files" },
        {},
};

static int run(struct cli *cli)
{
        _cleanup_(arrival_done) struct arrival arrival = { .cli = cli, .is_pull = true };
        _cleanup_(registry_access_done) struct registry_access access = {};
        int r;

        option_warn_unused(cli, "keyspace", "on images, which are in none");
        r = arrival_read_options(&arrival);
        if (r == 0)
                r = registry_access_read_for_pull(cli, &access);
        if (r == 0)
                r = cli_open_store(cli);
        if (r != 0)
                return r;

        progress_begin();
        r = lamina_pull(
                cli->store, cli->arguments[0],
                &(struct lamina_pull_options){
                        .struct_size = sizeof(struct lamina_pull_options),
                        .flags = (option_given(cli, "no-sync") ? LAMINA_PULL_NO_SYNC : 0) |
                                 (option_given(cli, "squash-owners") ? LAMINA_PULL_SQUASH_OWNERS : 0) |
                                 (option_given(cli, "whole") ? LAMINA_PULL_WHOLE : 0),
                        .registry = &access.options,
                        .tag = option_value(cli, "tag"),
                        .platform = option_value(cli, "platform"),
                        .labels = arrival.labels.items,
                        .n_labels = arrival.labels.n,
                        .max_size = arrival.max_size,
                        .jobs = arrival.jobs,
                        .loaded = arrival_print,
                        .progress = progress_report,
                        .warning = progress_warning,
                        .userdata = &arrival,
                },
                NULL);
        progress_clear();
        return r < 0 ? fail_library() : arrival.status;
}

static const struct example examples[] = {
        { "Pull from Docker Hub", "laminactl pull debian:12" },
        { "Pull from a registry without TLS, under a short name",
          "laminactl pull --plain-http --tag builder localhost:5000/ci/builder:v3" },
        {},
};

static const struct command command = {
        .name = "pull",
        .topic = TOPIC_IMAGES,
        .arguments = "IMAGE",
        .summary = "Pull an image from a registry",
        .description =
                "IMAGE is [REGISTRY/]REPOSITORY[:TAG][@DIGEST], as for Docker, and becomes the image's tag. "
                "Only the layers that the store lacks are downloaded, straight into it, and only once if "
                "several processes want them. Of a zstd:chunked layer, only the files that it lacks are. Logins come from Docker's config.json and its credential "
                "helpers, and mirrors also from $LAMINA_MIRRORS.\n"
                "Prints the ChainID of the top layer. A terminal and --json also get the bytes of layers that were downloaded, and that were spared.",
        .min_arguments = 1,
        .max_arguments = 1,
        .options = { arrival_options, registry_options, options },
        .examples = examples,
        .run = run,
};
REGISTER_COMMAND(command)
