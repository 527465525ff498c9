/* SPDX-License-Identifier: Apache-2.0 */
#include "job/job.h"

#include <sys/prctl.h>
#include <sys/random.h>

#include "common/job-keeper.h"
#include "images/tags.h"
#include "job/lasting-mounts.h"
#include "job/namespace.h"
#include "job/processes.h"
#include "layers/options.h"

const struct cli_option job_options[] = {
        { "name", 0, "NAME", "Name the layer, instead of a random name" },
        { "commit", 0, "TAG", "If the command succeeds, keep its changes as the image TAG" },
        { "commit-label", 0, "KEY=VALUE", "Label that image; may be repeated" },
        {},
};

struct plan {
        const struct job_kind *kind;
        struct create_request create;
        struct mount_request mount;
        struct labels commit_labels;
        char *spare_directory; /* for a tree that comes without a place; both processes can remove it */
        pid_t front;
        struct signal_state signals; /* as the user gave them */
};

static void plan_free(struct plan *plan)
{
        create_request_free(&plan->create);
        mount_request_free(&plan->mount);
        labels_free(&plan->commit_labels);
        free(plan->spare_directory);
}

static void job_free(struct job *job)
{
        lamina_release(job->layer);
        image_config_free(&job->config);
        free(job->name);
}

int job_exec(char *const *words)
{
        int error;

        execvp(words[0], words);
        error = errno;
        fail_errno(error, "cannot run \"%s\"", words[0]);
        return error == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
}

static uint64_t unique_number(void)
{
        uint64_t random;

        if (getrandom(&random, sizeof(random), GRND_NONBLOCK) < 0)
                random = now_usec(CLOCK_MONOTONIC) << 22 | (uint64_t) getpid();
        return random;
}

static char *layer_name(const struct cli *cli)
{
        if (option_given(cli, "name"))
                return format_string("%s", option_value(cli, "name"));
        return format_string("%s-%016" PRIx64, cli->command->name, unique_number());
}

/* The layer's random name would only hide the usual cause. */
static int fail_create(lamina_store *store, const char *ref, int error)
{
        _cleanup_free_ char *message = format_string("%s", lamina_last_error());
        struct lamina_info info = { .struct_size = sizeof(info) };

        if (error == -ENOENT && lamina_stat(store, ref, &info) == -ENOENT)
                return fail("%s (pull or import it first)", lamina_last_error());
        return fail("%s", message);
}

/* The layer knows its image, so a tag that moves meanwhile cannot give it another's config. */
static int load_config(struct job *job, const struct plan *plan)
{
        const char *ref = job->cli->arguments[0];
        const bool commits = option_given(job->cli, "commit");
        _cleanup_free_ char *text = NULL;
        size_t size = 0;
        int r;

        if ((!plan->kind->wants_config && !commits) || job->config_unknown)
                return 0;

        r = lamina_layer_config(job->cli->store, lamina_layer_id(job->layer), &text, &size);
        if (r == -ENOTUNIQ || r == -ESTALE) {
                if (commits)
                        return fail("cannot commit a job on \"%s\": %s (name an image)", ref,
                                    lamina_last_error());
                warn("the job runs without an image's config: %s (name an image)", lamina_last_error());
                job->config_unknown = true;
                return 0;
        }

        if (r == -ENODATA || !plan->kind->wants_config)
                return 0;
        return r < 0 ? fail_library() : image_config_parse(text, size, ref, &job->config);
}

static int create_layer(struct job *job, const struct plan *plan)
{
        const char *ref = job->cli->arguments[0];
        int r = lamina_create(job->cli->store, job->name, ref, &plan->create.options, &job->layer);

        return r < 0 ? fail_create(job->cli->store, ref, r) : load_config(job, plan);
}

/* Returns the program's exit status, once none of its processes is left. */
static int run_program(const struct job *job, const struct plan *plan)
{
        pid_t keeper = getpid(), program;
        int status;

        signals_hold();
        if (getppid() != plan->front)
                return EXIT_OWN_FAILURE;

        program = fork();
        if (program < 0) {
                fail_errno(errno, "cannot start a process");
                return EXIT_OWN_FAILURE;
        }
        if (program == 0) {
                if (!follow_parent(keeper, SIGKILL))
                        _exit(EXIT_OWN_FAILURE);
                signals_restore(&plan->signals);
                _exit(plan->kind->become_program(job));
        }

        /*
         * Out of reach of a signal to the caller's group. A new group would not do: as a parent in the same
         * session we would make the program's exit orphan that group, which hangs it up if a member is
         * stopped.
         */
        (void) setsid();
        status = keeper_wait(program, plan->front);
        end_descendants(&(struct pids){});
        return exit_status_of(status);
}

/* The service cannot mount in our namespace, so it sends a descriptor, which is of no use to a runtime. */
static int run_in_tree(struct job *job, const struct plan *plan)
{
        int status = EXIT_OWN_FAILURE;

        job->tree = lamina_mountpoint_path(job->mountpoint);
        if (strncmp(job->tree, "/proc/self/fd/", strlen("/proc/self/fd/")) != 0)
                return run_program(job, plan);

        job->tree = plan->spare_directory;
        if (attach_tree(lamina_mountpoint_fd(job->mountpoint), job->tree) == 0)
                status = run_program(job, plan);
        detach_tree(job->tree);
        return status;
}

static int commit(const struct job *job, const struct plan *plan)
{
        struct lamina_commit_options options = {
                .struct_size = sizeof(options),
                .tag = option_value(job->cli, "commit"),
                .labels = plan->commit_labels.items,
                .n_labels = plan->commit_labels.n,
                .progress = progress_report,
                .warning = progress_warning,
        };
        int r;

        progress_begin();
        signals_release(&plan->signals);
        if (!follow_parent(plan->front, SIGTERM))
                return EXIT_OWN_FAILURE;

        r = lamina_commit(job->layer, &options, NULL, NULL);
        progress_clear();
        if (r >= 0)
                return 0;
        fail_library();
        return cancel_signal() ? 128 + cancel_signal() : EXIT_OWN_FAILURE;
}

/* A service that was restarted has ended our handle, and then only the mount keeps the layer. */
static int renew_handle(struct job *job)
{
        lamina_layer *renewed;
        int r = lamina_get_id(job->cli->store, lamina_layer_id(job->layer), &renewed);

        if (r >= 0) {
                lamina_release(job->layer);
                job->layer = renewed;
        }
        return r;
}

static bool goes_through_service(lamina_store *store)
{
        struct lamina_status status = { .struct_size = sizeof(status) };

        return lamina_store_status(store, &status) >= 0 && (status.flags & LAMINA_STATUS_BUS);
}

/* Returns the job's exit status. A service that was killed has taken the layer along, under the program. */
static int check_layer_survived(struct job *job, int status, bool will_commit)
{
        struct lamina_info info = { .struct_size = sizeof(info) };
        lamina_store *store = job->cli->store;
        int r = will_commit ? renew_handle(job) : lamina_stat_id(store, lamina_layer_id(job->layer), &info);

        /* Any other failure is the commit's to report. */
        if (r != -ENOENT || !goes_through_service(store))
                return status;

        if (!will_commit) {
                warn("the service ended without warning while the job ran, and the job's files went with it");
                return status;
        }
        fail("cannot commit the job: the service ended without warning while it ran, and its files went "
             "with it (run the job again; it survives a restart by SIGTERM)");
        return EXIT_OWN_FAILURE;
}

static int mount_new_layer(struct job *job, const struct plan *plan)
{
        if (create_layer(job, plan) || option_check_tags_are_no_layers(job->cli, "commit"))
                return EXIT_FAILURE;
        return lamina_mount(job->layer, &plan->mount.options, &job->mountpoint) < 0 ? fail_library() : 0;
}

/*
 * Directories that the image lacks come from an init layer, so that no commit has them and a read-only tree
 * does. Few images lack any, so the others do not pay for one.
 */
static int provide_directories(struct job *job, struct plan *plan)
{
        const char *needed[JOB_DIRECTORIES_MAX + 1] = {};
        const size_t n_before = plan->create.n_files;

        if (plan->kind->list_directories)
                plan->kind->list_directories(job, needed);
        for (const char *const *path = needed; *path; path++)
                if (**path && !strstr(*path, "..") &&
                    tree_lacks(lamina_mountpoint_path(job->mountpoint), *path))
                        create_request_add_directory(&plan->create, *path);
        if (plan->create.n_files == n_before)
                return 0;

        if (lamina_unmount(job->mountpoint, 0) < 0)
                return fail_library();
        lamina_release(job->layer);
        job->layer = NULL;
        image_config_free(&job->config);
        job->config = (struct image_config){};
        return lamina_store_drain(job->cli->store) < 0 ? fail_library() : mount_new_layer(job, plan);
}

static int keep(struct cli *cli, struct plan *plan)
{
        _cleanup_(job_free) struct job job = { .cli = cli, .name = layer_name(cli) };
        int status;

        /* The store's descriptors must belong to the namespace that the mount is made in. */
        if (enter_private_mounts() || cli_open_store(cli) || mount_new_layer(&job, plan) ||
            provide_directories(&job, plan))
                return EXIT_OWN_FAILURE;

        job.store_root = lamina_store_root(cli->store);
        status = run_in_tree(&job, plan);
        lasting_mounts_end_all(cli->store);

        status = check_layer_survived(&job, status, status == 0 && option_given(cli, "commit"));

        /* Lazily, which takes along whatever the program mounted inside. */
        if (lamina_unmount(job.mountpoint, LAMINA_UNMOUNT_LAZY) < 0)
                warn("%s", lamina_last_error());
        return status == 0 && option_given(cli, "commit") ? commit(&job, plan) : status;
}

static int become_keeper(struct cli *cli, struct plan *plan)
{
        /* Under another name, so that killing every laminactl leaves it to clean up. */
        prctl(PR_SET_NAME, JOB_KEEPER_NAME);
        prctl(PR_SET_CHILD_SUBREAPER, 1);

        /* Until there is a program, a signal ends the keeper and the front cleans up. */
        signals_release(&plan->signals);
        return follow_parent(plan->front, SIGCHLD) ? keep(cli, plan) : EXIT_OWN_FAILURE;
}

/* The library would refuse a bad one too, but only when the job's work is done and about to be lost. */
static int read_commit_labels(const struct cli *cli, struct labels *ret)
{
        if (option_given(cli, "commit-label") && !option_given(cli, "commit"))
                return fail_usage(cli, "--commit-label needs --commit");
        if (option_labels(cli, "commit-label", ret) != 0)
                return EXIT_USAGE;

        for (const struct lamina_label *label = ret->items; label && label < ret->items + ret->n; label++) {
                _cleanup_free_ char *text = format_string("%s%s", label->key, label->value);
                _cleanup_free_ char *escaped = text_escaped(text);

                if (strlen(text) > LAMINA_LABEL_MAX || !streq(text, escaped))
                        return fail_usage(cli,
                                          "invalid --commit-label \"%s\": it is too long, or not plain text",
                                          label->key);
        }
        return 0;
}

static int make_plan(const struct cli *cli, struct plan *plan)
{
        const char *temporary = getenv("TMPDIR");
        int r = create_request_parse(cli, &plan->create);

        if (r == 0)
                r = mount_request_parse(cli, &plan->mount);
        if (r != 0)
                return r == EXIT_USAGE ? r : EXIT_OWN_FAILURE;
        if (option_check_tag_names(cli, "commit") != 0 || read_commit_labels(cli, &plan->commit_labels) != 0)
                return EXIT_USAGE;
        if (option_given(cli, "commit") && option_given(cli, "view"))
                return fail_usage(cli, "a --view has no changes to --commit");

        plan->spare_directory =
                format_string("%s/lamina-job-%016" PRIx64,
                              temporary && *temporary == '/' ? temporary : "/tmp", unique_number());
        plan->create.options.flags |= LAMINA_CREATE_VOLATILE | LAMINA_CREATE_EPHEMERAL;
        return 0;
}

/* Returns in the keeper too, which then closes its store as any command does. */
int job_run(struct cli *cli, const struct job_kind *kind)
{
        _cleanup_(plan_free) struct plan plan = { .kind = kind, .front = getpid() };
        _cleanup_(pids_free) struct pids inherited = {};
        pid_t keeper;
        int status;

        status = make_plan(cli, &plan);
        if (status != 0)
                return status;

        /* Children that a shell left to us, as for >(tee log), are not the job's. */
        list_children(&inherited);
        prctl(PR_SET_CHILD_SUBREAPER, 1);
        signals_save(&plan.signals);
        signals_hold();

        keeper = fork();
        if (keeper < 0) {
                fail_errno(errno, "cannot start a process");
                return EXIT_OWN_FAILURE;
        }
        if (keeper == 0)
                return become_keeper(cli, &plan);

        status = front_wait(keeper);
        if (WIFSIGNALED(status)) {
                end_descendants(&inherited);
                (void) rmdir(plan.spare_directory);
                cli_open_store_reaped(cli);
        }
        return exit_status_of(status);
}
