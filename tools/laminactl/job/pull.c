/* SPDX-License-Identifier: Apache-2.0 */
#include "job/pull.h"

const struct cli_option job_pull_options[] = {
        { "pull", 0, "missing|always|never", "When to pull REF, and the images of --mount, first (never)" },
        { "stream", 0, NULL,
          "Start before REF has arrived, and fetch first what the command opens; implies --pull missing" },
        REGISTRY_OPTIONS(0),
        MIRROR_OPTION,
        {},
};

int job_pull_parse(const struct cli *cli, struct job_pull *ret)
{
        unsigned policy = option_given(cli, "stream") ? PULL_MISSING : PULL_NEVER;

        if (option_choice(cli, "pull", &policy) != 0)
                return EXIT_USAGE;

        if (option_given(cli, "stream") && policy == PULL_NEVER)
                return fail_usage(cli, "--stream is a way to pull, and so cannot go with --pull never");
        if (option_given(cli, "stream") && option_given(cli, "in-place"))
                return fail_usage(cli, "--in-place takes a layer, and so has no image to --stream");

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
        lamina_stream_close(TAKE_PTR(pull->stream));
        inherited_free(&pull->inherited);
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

/* A stream's threads report while the keeper goes on. */
static pthread_mutex_t display_mutex = PTHREAD_MUTEX_INITIALIZER;

static void set_quiet(struct job_pull *pull, bool quiet)
{
        LOCKED(&display_mutex);

        pull->quiet = quiet;
        progress_clear();
}

static void on_warning(void *userdata, const char *message)
{
        LOCKED(&display_mutex);

        progress_warning(userdata, message);
}

static int on_progress(void *userdata, const struct lamina_progress *progress)
{
        const struct job_pull *pull = userdata;
        LOCKED(&display_mutex);

        return !pull->quiet && (getppid() != pull->front || progress_report(NULL, progress));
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
                .warning = on_warning,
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

int job_pull_own(const struct cli *cli, struct job_pull *pull, char **ref)
{
        struct lamina_pull_options options = job_pull_library_options(pull);
        int r;

        if (!option_given(cli, "stream") || !job_pull_wanted(cli, pull, *ref))
                return job_pull(cli, pull, ref);

        options.loaded = NULL;
        inherited_note(&pull->inherited);
        progress_show();
        r = lamina_stream_open(cli->store, *ref, &options, &pull->stream);
        set_quiet(pull, true);
        if (r < 0)
                return getppid() == pull->front ? fail_library() : EXIT_FAILURE;

        free(*ref);
        *ref = format_string("%s", lamina_stream_parent(pull->stream));
        return 0;
}

int job_stream_wait(struct job_pull *pull)
{
        int r;

        if (!pull->stream)
                return 0;

        set_quiet(pull, false);
        r = lamina_stream_wait(pull->stream, LAMINA_STREAM_FOREVER);
        set_quiet(pull, true);
        return r;
}

int job_stream_check(const struct job_pull *pull)
{
        return pull->stream && lamina_stream_wait(pull->stream, 0) == -EILSEQ ? fail_library() : 0;
}
