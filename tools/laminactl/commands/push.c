/* SPDX-License-Identifier: Apache-2.0 */
#include "images/transfer.h"

static const struct cli_option options[] = {
        { "index", 0, "IMAGE", "Push every REF, each for another platform, and an index of them as IMAGE" },
        { "compress", 0, "gzip|zstd|zstd:chunked", "Have every layer compressed with this, however it came" },
        { "jobs", 'j', "N", "Work on this many layers at once (4)" },
        {},
};

static int run(struct cli *cli)
{
        static const uint64_t compression_flags[] = { LAMINA_PUSH_GZIP, LAMINA_PUSH_ZSTD,
                                                      LAMINA_PUSH_ZSTD_CHUNKED };
        _cleanup_(registry_access_done) struct registry_access access = {};
        struct lamina_push_options push = {
                .struct_size = sizeof(push),
                .registry = &access.options,
                .progress = progress_report,
                .warning = progress_warning,
        };
        const char *index = option_value(cli, "index");
        unsigned compression = 0;
        char digest[LAMINA_DIGEST_SIZE];
        int r;

        if (option_choice(cli, "compress", &compression) != 0 || option_jobs(cli, &push.jobs) != 0)
                return EXIT_USAGE;
        if (!index && cli->n_arguments > 2)
                return fail_usage(cli, "unexpected argument \"%s\" (to push several platforms, use --index)",
                                  cli->arguments[2]);
        push.flags = option_given(cli, "compress") ? compression_flags[compression] : 0;

        r = registry_access_read(cli, &access);
        if (r == 0)
                r = cli_open_store_to_look(cli);
        if (r != 0)
                return r;

        progress_begin();
        r = index ? lamina_push_index(cli->store, (const char *const *) cli->arguments, index, &push, digest)
                  : lamina_push(cli->store, cli->arguments[0], cli->arguments[1], &push, digest);
        progress_clear();
        if (r < 0)
                return fail_library();

        print_result(cli->json, "manifest", digest);
        return 0;
}

static const struct example examples[] = {
        { "Share a committed cache", "laminactl push cache registry.example.com/ci/cache:nightly" },
        { "Let others download only the files that they lack",
          "laminactl push --compress zstd:chunked registry.example.com/ci/builder:nightly" },
        { "Publish two platforms under one name",
          "laminactl push --index registry.example.com/app:v1 app:amd64 app:arm64" },
        {},
};

static const struct command command = {
        .name = "push",
        .topic = TOPIC_IMAGES,
        .arguments = "REF [IMAGE|REF...]",
        .summary = "Push an image to a registry",
        .description =
                "Pushes the image or imported layer REF as IMAGE, or under its own tag. Only the layers that "
                "the registry lacks are uploaded; those that it has in another repository are linked. An image "
                "keeps the digest that it came with if the registry has its blobs, and a warning says when it does not.\n"
                "Prints the digest of the manifest, or of the index.",
        .min_arguments = 1,
        .max_arguments = ARGUMENTS_ANY,
        .options = { options, registry_options },
        .examples = examples,
        .run = run,
};
REGISTER_COMMAND(command)
