/* SPDX-License-Identifier: Apache-2.0 */
#include "layers/options.h"

#include <sys/stat.h>

#include "layers/init-files.h"

const struct cli_option create_options[] = {
        { "volatile", 0, NULL, "Never flush the layer; it is gone after a reboot" },
        { "memory", 0, NULL, "Likewise, and keep its changes in memory: at most --size, or 1 GiB" },
        { "label", 'l', "KEY=VALUE", "Set a label; may be repeated" },
        { "size", 's', "BYTES", "Limit what may be written to the layer" },
        { "view", 0, NULL, "Make a read-only view of the parent instead" },
        { "init-file", 0, "PLACE[=FILE]",
          "Show a copy of FILE, or an empty file, at PLACE; it is in no diff or commit unless its content is "
          "changed; may be repeated" },
        { "init-dir", 0, "PLACE[=DIR]", "Likewise, a copy of DIR or an empty directory; may be repeated" },
        { "init-link", 0, "PLACE=TEXT", "Likewise, a symbolic link; may be repeated" },
        {},
};

const struct cli_option mount_options[] = {
        { "read-only", 'r', NULL, "Mount even a writable layer read-only" },
        { "idmap", 0, "MAP",
          "Shift owners by [u:|g:]INSIDE:OUTSIDE:COUNT; may be repeated, or a list with commas" },
        { "selinux-label", 0, "CONTEXT", "Give every file this SELinux context" },
        { "nosuid", 0, NULL, "Ignore set-user-id and set-group-id bits" },
        { "nodev", 0, NULL, "Refuse to open the layer's device nodes" },
        { "noexec", 0, NULL, "Refuse to run the layer's programs" },
        {},
};

static uint64_t flag_if(const struct cli *cli, const char *name, uint64_t flag)
{
        return option_given(cli, name) ? flag : 0;
}

int create_request_parse(const struct cli *cli, struct create_request *ret)
{
        uint64_t size_limit = 0;
        int r;

        if (option_labels(cli, "label", &ret->labels) || option_size(cli, "size", &size_limit))
                return EXIT_USAGE;
        if (size_limit == 0 && option_given(cli, "size"))
                return fail_usage(cli, "--size is 0: leave it out for no limit");

        r = init_files_parse(cli, ret);

        ret->options = (struct lamina_create_options){
                .struct_size = sizeof(ret->options),
                .flags = flag_if(cli, "volatile", LAMINA_CREATE_VOLATILE) |
                         flag_if(cli, "memory", LAMINA_CREATE_MEMORY) |
                         flag_if(cli, "view", LAMINA_CREATE_VIEW),
                .labels = ret->labels.items,
                .n_labels = ret->labels.n,
                .size_limit = size_limit,
                .init_files = ret->files,
                .n_init_files = ret->n_files,
        };
        return r;
}

void create_request_add_directory(struct create_request *request, const char *path)
{
        *ARRAY_APPEND(request->files, request->n_files) =
                (struct lamina_init_file){ .path = format_string("%s", path), .mode = S_IFDIR };
        request->options.init_files = request->files;
        request->options.n_init_files = request->n_files;
}

void create_request_free(struct create_request *request)
{
        for (size_t i = 0; i < request->n_files; i++) {
                free((void *) request->files[i].path);
                free((void *) request->files[i].data);
        }
        free(request->files);
        labels_free(&request->labels);
}

int mount_request_parse(const struct cli *cli, struct mount_request *ret)
{
        int r = option_id_map(cli, "idmap", &ret->map);

        ret->options = (struct lamina_mount_options){
                .struct_size = sizeof(ret->options),
                .flags = flag_if(cli, "read-only", LAMINA_MOUNT_READ_ONLY) |
                         flag_if(cli, "nosuid", LAMINA_MOUNT_NOSUID) |
                         flag_if(cli, "nodev", LAMINA_MOUNT_NODEV) |
                         flag_if(cli, "noexec", LAMINA_MOUNT_NOEXEC),
                .selinux_label = option_value(cli, "selinux-label"),
                .uid_map = ret->map.uids,
                .n_uid_map = ret->map.n_uids,
                .gid_map = ret->map.gids,
                .n_gid_map = ret->map.n_gids,
        };
        return r;
}

void mount_request_free(struct mount_request *request)
{
        id_map_free(&request->map);
}
