/* SPDX-License-Identifier: Apache-2.0 */
#include "job/directories.h"

#include <libgen.h>
#include <sys/stat.h>

#include "job/namespace.h"

/* Whether `file` may be that directory, or a link on the way to it. Links leave only names to compare. */
static bool may_meet(const struct lamina_init_file *file, const char *path)
{
        _cleanup_free_ char *given = format_string("%s", file->path), *names = format_string("%s", path);
        const char *last = basename(given);
        bool met = false;

        for (char *rest, *name = strtok_r(names, "/", &rest); name; name = strtok_r(NULL, "/", &rest))
                met = streq(name, last) || (met && !S_ISDIR(file->mode));
        return met;
}

/* `tree` does not show the first `n_unseen` init files, so it cannot tell about paths that they may change.
 */
static void add_if_lacking(const char *tree, size_t n_unseen, const char *path, struct create_request *create)
{
        for (size_t i = 0; i < n_unseen; i++)
                if (may_meet(&create->files[i], path))
                        return;
        if (*path && !strstr(path, "..") && tree_lacks(tree, path))
                create_request_add_directory(create, path);
}

static void add_all_lacking(const char *tree, size_t n_unseen, const struct job *job,
                            const struct job_kind *kind, const struct extra_mounts *mounts,
                            struct create_request *create)
{
        const char *needed[JOB_DIRECTORIES_MAX + 1] = {};

        if (kind->list_directories)
                kind->list_directories(job, needed);
        for (const char *const *path = needed; *path; path++)
                add_if_lacking(tree, n_unseen, *path, create);
        for (size_t i = 0; i < mounts->n; i++)
                add_if_lacking(tree, n_unseen, mounts->items[i].place, create);
}

static int load_config(struct job *job, const lamina_layer *top)
{
        struct lamina_image_info image = { .struct_size = sizeof(image) };
        lamina_store *store = job->cli->store;
        _cleanup_free_ char *text = NULL;
        size_t size;
        const int r = lamina_image_stat(store, job->ref, &image) >= 0
                              ? lamina_image_config(store, image.id, &text, &size)
                              : lamina_layer_config(store, lamina_layer_id(top), &text, &size);

        return r < 0 ? 0 : image_config_parse(text, size, job->cli->arguments[0], &job->config);
}

/* What the library refuses here, it will refuse again for the job's own layer, which then reports it. */
int directories_foresee(const struct job *job, const struct job_kind *kind, const struct extra_mounts *mounts,
                        struct create_request *create, lamina_layer **top)
{
        const struct lamina_mount_options options = { .struct_size = sizeof(options),
                                                      .flags = LAMINA_MOUNT_DETACHED };
        struct lamina_info info = { .struct_size = sizeof(info) };
        struct job early = { .cli = job->cli, .ref = job->ref };
        _cleanup_free_ char *tree = NULL;
        lamina_mountpoint *mountpoint;
        int r;

        if ((!kind->list_directories && mounts->n == 0) || lamina_get(job->cli->store, job->ref, top) < 0 ||
            lamina_stat_id(job->cli->store, lamina_layer_id(*top), &info) < 0 ||
            info.kind != LAMINA_KIND_COMMITTED || lamina_mount(*top, &options, &mountpoint) < 0)
                return 0;

        tree = format_string("/proc/self/fd/%d", lamina_mountpoint_fd(mountpoint));
        r = kind->wants_config ? load_config(&early, *top) : 0;
        if (r == 0)
                add_all_lacking(tree, create->n_files, &early, kind, mounts, create);

        image_config_free(&early.config);
        return lamina_unmount(mountpoint, LAMINA_UNMOUNT_LAZY) < 0 ? fail_library() : r;
}

bool directories_add_lacking(const struct job *job, const struct job_kind *kind,
                             const struct extra_mounts *mounts, struct create_request *create)
{
        const size_t n_before = create->n_files;

        add_all_lacking(lamina_mountpoint_path(job->mountpoint), 0, job, kind, mounts, create);
        return create->n_files > n_before;
}
