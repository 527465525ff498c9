/* SPDX-License-Identifier: Apache-2.0 */
#include <fcntl.h>

#include "copy/copy.h"
#include "job/namespace.h"
#include "laminactl.h"
#include "layers/lost-writes.h"

struct side {
        struct copy_side copy;
        char *ref; /* NULL for the host */
        uint64_t id;
        lamina_mountpoint *mountpoint;
};

static void side_unmount(struct side *side)
{
        if (lamina_unmount(TAKE_PTR(side->mountpoint), LAMINA_UNMOUNT_LAZY) < 0)
                warn("%s", lamina_last_error());
}

static void side_free(struct side *side)
{
        side_unmount(side);
        free(side->ref);
}

/* A tag has a colon of its own, but none before a slash. */
static int side_parse(const struct cli *cli, const char *text, struct side *ret)
{
        const char *colon = text[0] == '/' || text[0] == '.' ? NULL : strstr(text, ":/") ?: strchr(text, ':');

        ret->copy = (struct copy_side){ AT_FDCWD, colon ? colon + 1 : text, text };
        if (colon)
                ret->ref = format_string("%.*s", (int) (colon - text), text);
        if (streq(text, "-"))
                return fail_usage(cli, "cp takes no stream (write ./- for a file of that name)");
        if (!*ret->copy.path || colon == text)
                return fail_usage(cli, "\"%s\" is neither a path nor REF:PATH", text);
        return 0;
}

/* A layer in use has only the mount that its job asked for, and an id map on that would shift every owner. */
static int side_open(const struct cli *cli, struct side *side, bool writing)
{
        const bool keeps_owners = option_given(cli, "archive");
        const struct lamina_mount_options options = {
                .struct_size = sizeof(options),
                .flags = LAMINA_MOUNT_JOIN | LAMINA_MOUNT_NOSUID | LAMINA_MOUNT_NODEV |
                         (keeps_owners ? 0 : LAMINA_MOUNT_AS_IS) | (writing ? 0 : LAMINA_MOUNT_READ_ONLY),
        };
        struct lamina_info info = { .struct_size = sizeof(info) };
        _cleanup_(lamina_releasep) lamina_layer *layer = NULL;
        lamina_store *store = cli->store;
        int r;

        if (!side->ref)
                return 0;

        if (lamina_get(store, side->ref, &layer) < 0 ||
            lamina_stat_id(store, lamina_layer_id(layer), &info) < 0)
                return fail_library();
        if (writing && info.kind != LAMINA_KIND_ACTIVE)
                return fail("cannot copy to \"%s\": it is not a writable layer (create one on it)",
                            side->ref);

        r = lamina_mount(layer, &options, &side->mountpoint);
        if (r == -EBUSY && keeps_owners)
                return fail("%s (%s)", lamina_last_error(),
                            writing ? "end its jobs, or leave out --archive"
                                    : "copy from a checkpoint of it, or leave out --archive");
        if (r < 0)
                return fail_library();

        side->id = info.id;
        side->copy.root_fd = lamina_mountpoint_fd(side->mountpoint);
        return side->copy.root_fd < 0 ? fail_library() : 0;
}

static int run(struct cli *cli)
{
        _cleanup_(side_free) struct side source = {}, target = {};
        int r = side_parse(cli, cli->arguments[0], &source) ?: side_parse(cli, cli->arguments[1], &target);

        if (r != 0)
                return r;
        if (!source.ref && !target.ref)
                return fail_usage(cli, "neither side is in a layer: write that one as REF:PATH");

        /* Where that is not allowed, the mounts come from the service, as descriptors. */
        try_private_mounts();
        if (cli_open_store(cli) || side_open(cli, &source, false) || side_open(cli, &target, true))
                return EXIT_FAILURE;

        cancel_on_signals();
        r = copy_tree(&source.copy, &target.copy,
                      (struct copy_options){ option_given(cli, "archive"), option_given(cli, "follow") });

        side_unmount(&target);
        return (target.ref ? lost_writes_check(cli->store, target.id) : 0) ?: r;
}

static const struct cli_option options[] = {
        { "archive", 'a', NULL, "Also keep owners, extended attributes, set-id bits and devices" },
        { "follow", 'L', NULL, "If SOURCE is a symbolic link, copy what it leads to" },
        {},
};

static const struct example examples[] = {
        { "Put a project into a workspace", "laminactl cp ./project work:/src" },
        { "Fetch a result from a running job", "laminactl cp job-42:/out/report.txt ." },
        {},
};

static const struct command command = {
        .name = "cp",
        .topic = TOPIC_LAYERS,
        .arguments = "SOURCE TARGET",
        .summary = "Copy files into or out of a layer",
        .description =
                "Either side, or both, may be REF:PATH. A layer may be in use by a job, and an image may be a source. "
                "Start a path of the host that has a colon with ./ or /.\n"
                "Directories are copied with all that is in them. If TARGET is a directory, SOURCE goes into it, and "
                "SOURCE/. stands for its contents. Modes, times and holes are kept, and hard links become separate "
                "files. The copies belong to the layer's root, or on the host to you. --archive is refused for a writable layer that is mounted with an id map or an SELinux label.\n"
                "Symbolic links in a layer are resolved inside that layer. On the host, TARGET is followed only if it "
                "ends with a slash, and no link below it is.",
        .min_arguments = 2,
        .max_arguments = 2,
        .options = { options },
        .examples = examples,
        .run = run,
};
REGISTER_COMMAND(command)
