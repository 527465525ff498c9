/* SPDX-License-Identifier: Apache-2.0 */
#include "layers/init-files.h"

#include <fcntl.h>
#include <fts.h>
#include <sys/stat.h>

#define INIT_FILE_MAX (16 << 20)

/* Takes `place`. */
static struct lamina_init_file *add(struct create_request *request, char *place, mode_t mode)
{
        struct lamina_init_file *file = ARRAY_APPEND(request->files, request->n_files);

        *file = (struct lamina_init_file){ .path = place, .mode = mode };
        return file;
}

static void set_text(struct lamina_init_file *file, const char *text)
{
        file->data = format_string("%s", text);
        file->size = strlen(text);
}

/* Reads to the end, since the source may be a pipe. */
static int read_file(const char *source, struct lamina_init_file *file)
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

        file->data = realloc(data, file->size + 1) ?: data;
        return 0;
}

static int read_link(const char *source, struct lamina_init_file *file)
{
        char target[PATH_MAX] = "";

        if (readlink(source, target, sizeof(target) - 1) < 0)
                return fail_errno(errno, "cannot read \"%s\"", source);
        set_text(file, target);
        return 0;
}

static int add_member(struct create_request *request, const char *place, const char *below,
                      const FTSENT *member)
{
        struct lamina_init_file *file;

        if (member->fts_info == FTS_DP)
                return 0;
        if (member->fts_errno != 0)
                return fail_errno(member->fts_errno, "cannot read \"%s\"", member->fts_path);

        file = add(request, format_string("%s/%s", place, below),
                   member->fts_statp->st_mode & (S_IFMT | 0777));
        if (S_ISREG(file->mode))
                return read_file(member->fts_path, file);
        if (S_ISLNK(file->mode))
                return read_link(member->fts_path, file);
        if (!S_ISDIR(file->mode))
                return fail("cannot use \"%s\": it is not a file, a directory or a symlink",
                            member->fts_path);
        return 0;
}

/* The slash at the end of `root` follows a symlink there, and refuses any other file. */
static int add_tree(struct create_request *request, const char *place, const char *source)
{
        _cleanup_free_ char *root = format_string("%s%s", source, *source ? "/" : "");
        FTS *tree = fts_open((char *[]){ root, NULL }, FTS_PHYSICAL | FTS_NOCHDIR, NULL);
        int r = 0;

        if (!tree)
                return fail_errno(errno, "cannot read \"%s\"", source);

        for (const FTSENT *member; r == 0 && (member = fts_read(tree));)
                r = add_member(request, place, member->fts_path + strlen(root), member);
        if (r == 0 && errno != 0)
                r = fail_errno(errno, "cannot read \"%s\"", source);

        fts_close(tree);
        return r;
}

static int add_given(const struct cli *cli, const char *option, const char *value, mode_t mode,
                     struct create_request *request)
{
        _cleanup_free_ char *place = format_string("%.*s", (int) strcspn(value, "="), value);
        const char *source = value[strlen(place)] ? value + strlen(place) + 1 : NULL;
        struct lamina_init_file *file;

        if (S_ISLNK(mode) && !source)
                return fail_usage(cli, "invalid --%s \"%s\": expected PLACE=TEXT", option, value);
        if (S_ISDIR(mode) && source)
                return add_tree(request, place, source);

        for (size_t i = 0; !S_ISDIR(mode) && i < request->n_files; i++)
                if (streq(request->files[i].path, place))
                        warn("--%s overrides another init file at \"%s\"", option, place);

        file = add(request, format_string("%s", place), mode);
        if (S_ISLNK(mode))
                set_text(file, source);
        return S_ISREG(mode) && source ? read_file(source, file) : 0;
}

int init_files_parse(const struct cli *cli, struct create_request *request)
{
        static const struct {
                const char *option;
                mode_t mode;
        } kinds[] = {
                { "init-dir", S_IFDIR },
                { "init-link", S_IFLNK | 0777 },
                { "init-file", S_IFREG | 0644 },
        };
        const char *value;
        int r = 0;

        for (size_t i = 0; i < ELEMENTSOF(kinds); i++)
                for (size_t cursor = 0; r == 0 && (value = option_next(cli, kinds[i].option, &cursor));)
                        r = add_given(cli, kinds[i].option, value, kinds[i].mode, request);
        return r;
}
