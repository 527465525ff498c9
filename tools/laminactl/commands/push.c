/* SPDX-License-Identifier: Apache-2.0 */
#include "images/transfer.h"

enum {
        COMPRESS_GZIP,
        COMPRESS_ZSTD
};

static const struct cli_option options[] = {
        { "compress", 0, "gzip|zstd", "Compress the layers that are uploaded with this (gzip)" },
        { "jobs", 'j', "N", "Work on this many layers at once (4)" },
        {},
};

static int run(struct cli *cli)
{
        _cleanup_(registry_access_done) struct registry_access access = {};
        struct lamina_push_options push = {
                .struct_size = sizeof(push),
                .registry = &access.options,
                .progress = progress_report,
                .warning = progress_warning,
        };
        unsigned compression = COMPRESS_GZIP;
        char digest[LAMINA_DIGEST_SIZE];
        int r;

        if (option_choice(cli, "compress", &compression) != 0 || option_jobs(cli, &push.jobs) != 0)
                return EXIT_USAGE;
        push.flags = compression == COMPRESS_ZSTD ? LAMINA_PUSH_ZSTD : 0;

        r = registry_access_read(cli, &access);
        if (r == 0)
                r = cli_open_store(cli);
        if (r != 0)
                return r;

        progress_begin();
        r = lamina_push(cli->store, cli->arguments[0], cli->arguments[1], &push, digest);
        progress_clear();
        if (r < 0)
                return fail_library();

        print_result(cli->json, "manifest", digest);
        return 0;
}

static const struct example examples[] = {
        { "Share a committed cache", "laminactl push cache registry.example.com/ci/cache:nightly" },
        {},
};

static const struct command command = {
        .name = "push",
        .topic = TOPIC_IMAGES,
        .arguments = "REF [IMAGE]",
        .summary = "Push an image to a registry",
        .description =
                "Pushes the image or imported layer REF as IMAGE, or under its own tag. Only the layers that "
                "the registry lacks are uploaded; those that it has in another repository are linked.\n"
                "Prints the manifest's digest.",
        .min_arguments = 1,
        .max_arguments = 2,
        .options = { options, registry_options },
        .examples = examples,
        .run = run,
};
REGISTER_COMMAND(command)
