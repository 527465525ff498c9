/* SPDX-License-Identifier: Apache-2.0 */
#include <fcntl.h>

#include "images/transfer.h"

enum {
        FORMAT_AUTO,
        FORMAT_LAYER,
        FORMAT_IMAGE
};

static const struct cli_option options[] = {
        { "parent", 'p', "REF", "Put a layer tar on this layer or image, whose settings it keeps" },
        { "image", 0, "NAME", "Take only the image of this name from an archive of several" },
        { "format", 0, "auto|layer|image", "Say what the input is, if its content misleads" },
        {},
};

static int open_input(const struct cli *cli, int *ret)
{
        const char *path = cli->arguments[0];

        if (streq(path, "-") && isatty(STDIN_FILENO))
                return fail_usage(cli, "standard input is a terminal (pipe a tar in, or name a file)");

        *ret = streq(path, "-") ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 3)
                                : open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
        return *ret < 0 ? fail_errno(errno, "cannot open \"%s\"", path) : 0;
}

static int run(struct cli *cli)
{
        _cleanup_(arrival_done) struct arrival arrival = { .cli = cli };
        _cleanup_close_ int fd = -EBADF;
        const char *path = cli->arguments[0];
        unsigned format = FORMAT_AUTO;
        int r;

        r = option_choice(cli, "format", &format) ?: arrival_read_options(&arrival);
        if (r == 0)
                r = open_input(cli, &fd);
        if (r == 0)
                r = cli_open_store(cli);
        if (r != 0)
                return r;

        progress_begin();
        r = lamina_load(
                cli->store, fd,
                &(struct lamina_load_options){
                        .struct_size = sizeof(struct lamina_load_options),
                        .flags = LAMINA_LOAD_FOLLOW_LINKS |
                                 (option_given(cli, "no-sync") ? LAMINA_LOAD_NO_SYNC : 0) |
                                 (option_given(cli, "squash-owners") ? LAMINA_LOAD_SQUASH_OWNERS : 0) |
                                 (format == FORMAT_LAYER ? LAMINA_LOAD_AS_LAYER : 0) |
                                 (format == FORMAT_IMAGE ? LAMINA_LOAD_AS_IMAGE : 0),
                        .parent = option_value(cli, "parent"),
                        .tag = option_value(cli, "tag"),
                        .image = option_value(cli, "image"),
                        .platform = option_value(cli, "platform"),
                        .labels = arrival.labels.items,
                        .n_labels = arrival.labels.n,
                        .max_size = arrival.max_size,
                        .jobs = arrival.jobs,
                        .loaded = arrival_print,
                        .progress = progress_report,
                        .warning = progress_warning,
                        .userdata = &arrival,
                });
        progress_clear();

        if (r >= 0)
                return arrival.status;
        if (streq(path, "-"))
                return fail("cannot import standard input: %s", lamina_last_error());
        return fail("cannot import \"%s\": %s", path, lamina_last_error());
}

static const struct example examples[] = {
        { "Import a root filesystem as an image", "laminactl import --tag base rootfs.tar.gz" },
        { "Add a layer to it", "tar -C build -c . | laminactl import --parent base --tag app -" },
        { "Take an image over from Docker", "docker save debian:12 | laminactl import -" },
        {},
};

static const struct command command = {
        .name = "import",
        .topic = TOPIC_IMAGES,
        .arguments = "PATH|-",
        .summary = "Import a layer tar, an OCI layout or a docker archive",
        .description =
                "Tells by its content what PATH, or standard input, holds. It may be compressed with gzip, "
                "zstd, lz4, xz or bzip2, and an image may also be a directory. Images keep their configs "
                "and tags, and every digest is checked. A failure or Ctrl-C leaves the store as it was.\n"
                "Prints the ChainID of the top layer, on one line for each image.",
        .min_arguments = 1,
        .max_arguments = 1,
        .options = { options, arrival_options },
        .examples = examples,
        .run = run,
};
REGISTER_COMMAND(command)
