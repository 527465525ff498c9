/* SPDX-License-Identifier: Apache-2.0 */
#include "job/job.h"
#include "layers/options.h"

static int become_program(const struct job *job)
{
        if (setenv("LAMINA_ROOTFS", job->tree, 1) < 0 || setenv("LAMINA_LAYER", job->name, 1) < 0 ||
            setenv("LAMINA_ROOT", job->store_root, 1) < 0) {
                fail_errno(errno, "cannot set the environment");
                return EXIT_OWN_FAILURE;
        }
        return job_exec(job->cli->arguments + 1);
}

static int run(struct cli *cli)
{
        static const struct job_kind kind = { .become_program = become_program };

        if (cli->n_arguments < 2)
                return fail_usage(cli, "too few arguments: exec needs a command after \"%s\"",
                                  cli->arguments[0]);
        return job_run(cli, &kind);
}

static const struct example examples[] = {
        { "Hand the tree to a sandbox",
          "laminactl exec debian -- sh -c 'bwrap --bind \"$LAMINA_ROOTFS\" / --unshare-all id'" },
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
                "layer on REF is mounted at $LAMINA_ROOTFS. $LAMINA_LAYER is that layer's name, and "
                "$LAMINA_ROOT its store. Nothing appears in the host's mount table.\n"
                "Signals and the exit status pass through, as for run. When the command ends, or this one "
                "is killed in any way, the job's remaining processes are killed and the layer goes.",
        .min_arguments = 1,
        .max_arguments = ARGUMENTS_ANY,
        .runs_program = true,
        .options = { job_options, create_options, mount_options },
        .examples = examples,
        .run = run,
};
REGISTER_COMMAND(command)
