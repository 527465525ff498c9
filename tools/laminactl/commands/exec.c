/* SPDX-License-Identifier: Apache-2.0 */
#include "job/bundle-config.h"
#include "job/program.h"
#include "job/pull.h"
#include "laminactl.h"
#include "layers/options.h"

static const struct cli_option options[] = {
        { "bundle", 'b', NULL, "Write an OCI runtime bundle from the image's config, at $LAMINA_BUNDLE" },
        { "arg", 0, "WORD", "Put this word in the bundle in place of the image's Cmd; may be repeated" },
        { "user", 'u', "USER[:GROUP]", "Put this in the bundle in place of the image's User" },
        PROGRAM_OPTIONS,
        {},
};

static void list_directories(const struct job *job, const char *ret[static JOB_DIRECTORIES_MAX + 1])
{
        ret[0] = "/dev";
        ret[1] = "/proc";
        ret[2] = "/sys";
        ret[3] = program_directory(job);
}

/* A job inside another must not take the outer one's value for its own. */
static int set_or_unset(const char *name, const char *value)
{
        return value && *value ? setenv(name, value, 1) : unsetenv(name);
}

static int become_program(const struct job *job)
{
        if (job->bundle && bundle_config_write(job) != 0)
                return EXIT_OWN_FAILURE;

        if (setenv("LAMINA_ROOTFS", job->tree, 1) < 0 || setenv("LAMINA_LAYER", job->name, 1) < 0 ||
            setenv("LAMINA_ROOT", job->store_root, 1) < 0 || set_or_unset("LAMINA_IMAGE", job->image) < 0 ||
            set_or_unset("LAMINA_BUNDLE", job->bundle) < 0) {
                fail_errno(errno, "cannot set the environment");
                return EXIT_OWN_FAILURE;
        }
        return job_exec(job->cli->arguments + 1);
}

static int refuse_without_bundle(const struct cli *cli)
{
        for (const struct cli_option *option = options; option->name; option++)
                if (option_given(cli, option->name))
                        return fail_usage(cli, "--%s needs --bundle", option->name);
        return 0;
}

static int run(struct cli *cli)
{
        const bool bundle = option_given(cli, "bundle");
        static const char *const covered[] = { "/dev", "/proc", "/sys", NULL };
        const struct job_kind kind = { .wants_config = bundle,
                                       .wants_bundle = bundle,
                                       .for_runtime = true,
                                       .covered = bundle ? covered : NULL,
                                       .list_directories = bundle ? list_directories : NULL,
                                       .become_program = become_program };

        if (cli->n_arguments < 2)
                return fail_usage(cli, "too few arguments: exec needs a command after \"%s\"",
                                  cli->arguments[0]);
        if (!bundle && refuse_without_bundle(cli) != 0)
                return EXIT_USAGE;

        option_warn_overridden(cli, "env");
        return job_run(cli, &kind);
}

static const struct example examples[] = {
        { "Hand the tree to a sandbox",
          "laminactl exec debian -- sh -c 'bwrap --bind \"$LAMINA_ROOTFS\" / --unshare-all id'" },
        { "Run an image in a container",
          "laminactl exec --bundle debian -- sh -c 'runc run -b \"$LAMINA_BUNDLE\" \"$LAMINA_LAYER\"'" },
        { "Keep what a job made as a new image",
          "laminactl exec --commit ci/cache debian -- sh -c 'date >\"$LAMINA_ROOTFS/built\"'" },
        {},
};

static const struct command command = {
        .name = "exec",
        .topic = TOPIC_LAYERS,
        .arguments = "REF -- COMMAND...",
        .summary = "Give a host command a throwaway layer, for a runtime to use",
        .description =
                "The command runs on the host's files, in a private mount namespace in which a volatile "
                "layer on REF is mounted at $LAMINA_ROOTFS. $LAMINA_LAYER is that layer's name, $LAMINA_IMAGE its image's digest, and "
                "$LAMINA_ROOT its store. Nothing appears in the host's mount table.\n"
                "A bundle has the image's Env, User, Entrypoint, Cmd (or sh) and WorkingDir, and namespaces of its own: for the network too, and with --idmap for users. COMMAND may edit its config.json first.\n"
                "Signals and the exit status pass through, as for run. When the command ends, or this one "
                "is killed in any way, the job's remaining processes are killed and the layer goes.",
        .min_arguments = 1,
        .max_arguments = ARGUMENTS_ANY,
        .runs_program = true,
        .options = { options, job_options, job_pull_options, create_options, mount_options },
        .examples = examples,
        .run = run,
};
REGISTER_COMMAND(command)
