/* SPDX-License-Identifier: Apache-2.0 */
#include "images/output-file.h"
#include "laminactl.h"

enum {
        FORMAT_LAYER,
        FORMAT_OCI,
        FORMAT_DOCKER
};
enum {
        COMPRESS_NONE,
        COMPRESS_GZIP,
        COMPRESS_ZSTD
};

static const struct cli_option options[] = {
        { "format", 'f', "layer|oci|docker",
          "Write the one layer's tar, or an archive of the whole image (layer)" },
        { "output", 'o', "FILE", "Write to this file, which appears only when it is complete" },
        { "compress", 0, "none|gzip|zstd", "Compress what is written (none)" },
        {},
};

static int run(struct cli *cli)
{
        static const uint64_t format_flags[] = { LAMINA_SAVE_LAYER, 0, LAMINA_SAVE_DOCKER };
        static const uint64_t compression_flags[] = { 0, LAMINA_SAVE_GZIP, LAMINA_SAVE_ZSTD };
        _cleanup_(output_file_discard) struct output_file file = { .fd = -EBADF };
        unsigned format = FORMAT_LAYER, compression = COMPRESS_NONE;
        const char *path = option_value(cli, "output");
        struct lamina_save_options save = {
                .struct_size = sizeof(save),
                .progress = progress_report,
                .warning = progress_warning,
        };
        int r;

        if (option_choice(cli, "format", &format) != 0 || option_choice(cli, "compress", &compression) != 0)
                return EXIT_USAGE;
        if (format == FORMAT_LAYER && cli->n_arguments > 1)
                return fail_usage(
                        cli, "a layer tar holds one layer (use --format oci or docker for several images)");
        if (path && streq(path, "-"))
                path = NULL;
        if (!path && isatty(STDOUT_FILENO))
                return fail_usage(cli, "standard output is a terminal (redirect it, or use --output)");
        save.flags = format_flags[format] | compression_flags[compression];

        r = cli_open_store_to_look(cli);
        if (r == 0 && path)
                r = output_file_open(&file, path);
        if (r != 0)
                return r;

        /* Anything but a regular file may be standard output. */
        cli->output_taken = !file.target;
        progress_begin();
        r = lamina_save(cli->store, (const char *const *) cli->arguments, path ? file.fd : STDOUT_FILENO,
                        &save);
        progress_clear();
        if (r < 0)
                return fail_library();

        r = path ? output_file_finish(&file) : 0;
        if (r == 0 && cli->json && !cli->output_taken)
                print_result(true, "output", path);
        return r;
}

static const struct example examples[] = {
        { "List the files of one layer", "laminactl export app | tar -t" },
        { "Write an image for skopeo or umoci",
          "laminactl export --format oci --compress zstd -o app.tar.zst app" },
        { "Hand an image to Docker", "laminactl export --format docker app | docker load" },
        {},
};

static const struct command command = {
        .name = "export",
        .topic = TOPIC_IMAGES,
        .arguments = "REF...",
        .summary = "Write a layer as a tar, or images as an archive",
        .description =
                "An imported layer's tar is the very bytes that were imported, uncompressed, so its DiffID "
                "holds. A writable layer's is what a commit would make.\n"
                "With --format oci or docker, writes whole images with their configs. An image that is "
                "named by a tag gets that tag, and any other all of its tags.",
        .min_arguments = 1,
        .max_arguments = ARGUMENTS_ANY,
        .options = { options },
        .examples = examples,
        .run = run,
};
REGISTER_COMMAND(command)
