/* SPDX-License-Identifier: Apache-2.0 */
#include "layers/options.h"

#include <fcntl.h>
#include <sys/stat.h>

#define INIT_FILE_MAX (16 << 20)

const struct cli_option create_options[] = {
        { "volatile", 0, NULL, "Never flush the layer; it is gone after a reboot" },
        { "label", 'l', "KEY=VALUE", "Set a label; may be repeated" },
        { "size", 's', "BYTES", "Limit what may be written to the layer" },
        { "view", 0, NULL, "Make a read-only view of the parent instead" },
        { "init-file", 0, "PLACE[=FILE]",
          "Show a copy of FILE, or an empty file, at PLACE; it is in no diff or commit; may be repeated" },
        { "init-dir", 0, "PLACE", "Likewise, a directory; may be repeated" },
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

/* Reads to the end, since the source may be a pipe. */
static int read_init_file(const char *source, struct lamina_init_file *file)
{
        _cleanup_close_ int fd = open(source, O_RDONLY | O_CLOEXEC | O_NOCTTY);
        struct stat status;
        char *data;
        ssize_t n;

        if (fd < 0 || fstat(fd, &status) < 0)
                return fail_errno(errno, "cannot open \"%s\"", source);
        if (S_ISREG(status.st_mode))
                file->mode = S_IFREG | (status.st_mode & 0777);

        file->data = data = allocate(INIT_FILE_MAX + 1, 1);
        while ((n = read(fd, data + file->size, INIT_FILE_MAX + 1 - file->size)) > 0)
                file->size += (size_t) n;
        if (n < 0)
                return fail_errno(errno, "cannot read \"%s\"", source);
        if (file->size > INIT_FILE_MAX)
                return fail("cannot use \"%s\": an init file has at most %s", source,
                            FORMAT_SIZE(INIT_FILE_MAX));
        return 0;
}

static int add_init_files(const struct cli *cli, const char *name, mode_t mode,
                          struct create_request *request)
{
        const char *value;

        for (size_t cursor = 0; (value = option_next(cli, name, &cursor));) {
                struct lamina_init_file *file = ARRAY_APPEND(request->files, request->n_files);
                size_t length = S_ISDIR(mode) ? strlen(value) : strcspn(value, "=");
                const char *source = value[length] ? value + length + 1 : NULL;

                file->path = format_string("%.*s", (int) length, value);
                file->mode = mode;
                for (const struct lamina_init_file *other = request->files; other < file; other++)
                        if (!S_ISDIR(mode) && streq(other->path, file->path))
                                warn("--%s overrides another init file at \"%s\"", name, file->path);
                if (S_ISLNK(mode)) {
                        if (!source)
                                return fail_usage(cli, "invalid --%s \"%s\": expected PLACE=TEXT", name,
                                                  value);
                        file->data = format_string("%s", source);
                        file->size = strlen(source);
                } else if (source && read_init_file(source, file) != 0)
                        return EXIT_FAILURE;
        }
        return 0;
}

int create_request_parse(const struct cli *cli, struct create_request *ret)
{
        uint64_t size_limit = 0;
        int r;

        if (option_labels(cli, "label", &ret->labels) || option_size(cli, "size", &size_limit))
                return EXIT_USAGE;
        if (size_limit == 0 && option_given(cli, "size"))
                return fail_usage(cli, "--size is 0: leave it out for no limit");

        r = add_init_files(cli, "init-dir", S_IFDIR | 0755, ret);
        if (r == 0)
                r = add_init_files(cli, "init-link", S_IFLNK | 0777, ret);
        if (r == 0)
                r = add_init_files(cli, "init-file", S_IFREG | 0644, ret);

        ret->options = (struct lamina_create_options){
                .struct_size = sizeof(ret->options),
                .flags = flag_if(cli, "volatile", LAMINA_CREATE_VOLATILE) |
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
                (struct lamina_init_file){ .path = format_string("%s", path), .mode = S_IFDIR | 0755 };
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
