/* SPDX-License-Identifier: Apache-2.0 */
#include "layers/options.h"

static int run(struct cli *cli)
{
        _cleanup_(mount_request_free) struct mount_request request = {};
        _cleanup_(lamina_releasep) lamina_layer *layer = NULL;
        lamina_mountpoint *mountpoint;
        int r;

        r = mount_request_parse(cli, &request);
        if (r == 0)
                r = cli_open_store(cli);
        if (r != 0)
                return r;

        request.options.flags |= LAMINA_MOUNT_PERSIST;
        request.options.target = cli->arguments[1];
        if (lamina_get(cli->store, cli->arguments[0], &layer) < 0 ||
            lamina_mount(layer, &request.options, &mountpoint) < 0)
                return fail_library();

        print_result(cli->json, "path", lamina_mountpoint_path(mountpoint));
        return lamina_unmount(mountpoint, LAMINA_UNMOUNT_KEEP) < 0 ? fail_library() : 0;
}

static const struct example examples[] = {
        { "Look into an image", "ls \"$(laminactl mount debian)\"" },
        { "Mount a layer for a container whose root is user 100000",
          "mkdir -p rootfs && laminactl mount --idmap 0:100000:65536 web-1 rootfs" },
        {},
};

static const struct command command = {
        .name = "mount",
        .topic = TOPIC_LAYERS,
        .arguments = "REF [TARGET]",
        .summary = "Mount a layer, and print the path",
        .description =
                "TARGET is an existing directory; without it the mount is inside the store. Only a writable "
                "layer is mounted writable. The mount outlives the command, and is counted: it ends after "
                "as many umount commands as there were mount commands.",
        .min_arguments = 1,
        .max_arguments = 2,
        .options = { mount_options },
        .examples = examples,
        .run = run,
};
REGISTER_COMMAND(command)
