/* SPDX-License-Identifier: Apache-2.0 */
#include "job/pull.h"

const struct cli_option job_pull_options[] = {
        { "pull", 0, "missing|always|never", "When to pull REF, and the images of --mount, first (never)" },
        REGISTRY_OPTIONS(0),
        MIRROR_OPTION,
        {},
};

int job_pull_parse(const struct cli *cli, struct job_pull *ret)
{
        unsigned policy = PULL_NEVER;

        if (option_choice(cli, "pull", &policy) != 0)
                return EXIT_USAGE;

        ret->policy = policy;
        ret->front = getpid();
        if (policy != PULL_NEVER)
                return registry_access_read_for_pull(cli, &ret->access);

        for (const struct cli_option *option = job_pull_options + 1; option->name; option++)
                option_warn_unused(cli, option->name, "on a job that does not --pull");
        return 0;
}

void job_pull_done(struct job_pull *pull)
{
        registry_access_done(&pull->access);
}

bool job_pull_wanted(const struct cli *cli, const struct job_pull *pull, const char *ref)
{
        struct lamina_image_info image = { .struct_size = sizeof(image) };
        struct lamina_info info = { .struct_size = sizeof(info) };
        int r;

        if (pull->policy == PULL_NEVER || strncmp(ref, "sha256:", strlen("sha256:")) == 0)
                return false;

        r = lamina_stat(cli->store, ref, &info);
        return r == -ENOENT || (r >= 0 && pull->policy == PULL_ALWAYS && !streq(info.name, ref) &&
                                lamina_image_stat(cli->store, ref, &image) >= 0);
}

static int on_progress(void *userdata, const struct lamina_progress *progress)
{
        const struct job_pull *pull = userdata;

        return getppid() != pull->front || progress_report(NULL, progress);
}

static void on_loaded(void *userdata, const struct lamina_loaded *loaded)
{
        struct job_pull *pull = userdata;

        snprintf(pull->image, sizeof(pull->image), "%s", loaded->digest);
}

struct lamina_pull_options job_pull_library_options(struct job_pull *pull)
{
        return (struct lamina_pull_options){
                .struct_size = sizeof(struct lamina_pull_options),
                .registry = &pull->access.options,
                .loaded = on_loaded,
                .progress = on_progress,
                .warning = progress_warning,
                .userdata = pull,
        };
}

static bool begin_alike(const char *a, const char *b)
{
        return strncmp(a, b, strcspn(a, "/") + 1) == 0;
}

int job_pull(const struct cli *cli, struct job_pull *pull, char **ref)
{
        struct lamina_pull_options options = job_pull_library_options(pull);
        struct lamina_registry_options registry = pull->access.options;
        int r;

        if (!job_pull_wanted(cli, pull, *ref))
                return 0;

        /* A password is for the registry of the job's own image. */
        if (!begin_alike(*ref, cli->arguments[0]))
                registry.username = registry.password = NULL;
        options.registry = &registry;

        progress_show();
        r = lamina_pull(cli->store, *ref, &options, NULL);
        progress_clear();
        if (r < 0)
                return getppid() == pull->front ? fail_library() : EXIT_FAILURE;

        /* The name could mean another image: a tag that is spelled just so, or one that has moved by now. */
        free(*ref);
        *ref = format_string("%s", pull->image);
        return 0;
}
