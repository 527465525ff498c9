/* SPDX-License-Identifier: Apache-2.0 */
#include "job/job.h"

#include <fcntl.h>
#include <libgen.h>
#include <sys/prctl.h>
#include <sys/stat.h>

#include "common/job-keeper.h"
#include "images/made.h"
#include "images/tags.h"
#include "job/directories.h"
#include "job/extra-mounts.h"
#include "job/hidden-files.h"
#include "job/lasting-mounts.h"
#include "job/namespace.h"
#include "job/processes.h"
#include "job/pull.h"
#include "layers/lost-writes.h"
#include "layers/options.h"

const struct cli_option job_options[] = {
        { "name", 0, "NAME", "Name the layer, instead of a random name" },
        { "commit", 0, "TAG", "If the command succeeds, keep its changes as the image TAG" },
        { "commit-label", 0, "KEY=VALUE", "Label that image; may be repeated" },
        { "commit-report", 0, "FILE", "Write that image's ChainID and digest to FILE, as JSON" },
        { "in-place", 0, NULL, "REF is a writable layer: work in it, beside other jobs, and keep it" },
        { "keep-on-failure", 0, NULL,
          "If the command fails or is killed, keep its layer, as a volatile one" },
        { "mount", 0, "REF:PLACE[:ro]", "Show an image or another layer at PLACE; may be repeated" },
        {},
};

struct plan {
        const struct job_kind *kind;
        struct create_request create;
        struct mount_request mount;
        struct labels commit_labels;
        struct job_pull pull;
        char *spare_directory; /* for a tree that comes without a place; both processes can remove it */
        struct extra_mounts extra_mounts;
        int report_fd; /* negative for none */
        bool in_place;
        bool pinned; /* the job's own layer stays unless it is removed */
        pid_t front;
        struct signal_state signals; /* as the user gave them */
};

static void plan_free(struct plan *plan)
{
        create_request_free(&plan->create);
        mount_request_free(&plan->mount);
        labels_free(&plan->commit_labels);
        extra_mounts_free(&plan->extra_mounts);
        job_pull_done(&plan->pull);
        closep(&plan->report_fd);
        free(plan->spare_directory);
}

static void job_free(struct job *job)
{
        lamina_release(job->layer);
        image_config_free(&job->config);
        free(job->name);
        free(job->ref);
}

int job_exec(char *const *words)
{
        int error;

        execvp(words[0], words);
        error = errno;
        fail_errno(error, "cannot run \"%s\"", words[0]);
        return error == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
}

static char *layer_name(const struct cli *cli)
{
        if (option_given(cli, "in-place"))
                return format_string("%s", cli->arguments[0]);
        if (option_given(cli, "name"))
                return format_string("%s", option_value(cli, "name"));
        return format_string("%s-%016" PRIx64, cli->command->name, unique_number());
}

/* The layer's random name would only hide the usual cause. */
static int fail_create(const struct cli *cli, const char *ref, int error)
{
        _cleanup_free_ char *message = format_string("%s", lamina_last_error());
        struct lamina_info info = { .struct_size = sizeof(info) };
        const char *keyspace = option_value(cli, "keyspace");

        /* No pull makes a name in a keyspace. */
        if (error == -ENOENT && lamina_stat(cli->store, ref, &info) == -ENOENT)
                return fail("%s%s", lamina_last_error(),
                            keyspace && *keyspace ? "" : " (pull or import it first)");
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
        int r = lamina_create(job->cli->store, job->name, job->ref, &plan->create.options, &job->layer);

        return r < 0 ? fail_create(job->cli, job->ref, r) : load_config(job, plan);
}

static int get_layer(struct job *job, const struct plan *plan)
{
        struct lamina_info info = { .struct_size = sizeof(info) };
        lamina_store *store = job->cli->store;

        if (lamina_get(store, job->name, &job->layer) < 0 ||
            lamina_stat_id(store, lamina_layer_id(job->layer), &info) < 0)
                return fail_library();
        if (info.kind != LAMINA_KIND_ACTIVE)
                return fail("cannot work in place in \"%s\": it is not a writable layer (create one on it)",
                            job->name);
        return load_config(job, plan);
}

/* Lets go of the layer, which ends one that the job has made. */
static void drop_layer(struct job *job, const struct plan *plan)
{
        const struct lamina_remove_options options = { .struct_size = sizeof(options),
                                                       .flags = LAMINA_REMOVE_FORCE,
                                                       .id = lamina_layer_id(job->layer) };
        const int r = plan->pinned && job->layer ? lamina_remove(job->cli->store, NULL, &options) : 0;

        if (r < 0 && r != -ENOENT)
                warn("%s", lamina_last_error());
        lamina_release(TAKE_PTR(job->layer));
}

static void note_image(struct job *job, const struct plan *plan)
{
        struct lamina_image_info image = { .struct_size = sizeof(image) };
        struct lamina_info info = { .struct_size = sizeof(info) };

        if (plan->pull.stream)
                snprintf(job->image, sizeof(job->image), "%s", lamina_stream_digest(plan->pull.stream));
        else if (lamina_stat_id(job->cli->store, lamina_layer_id(job->layer), &info) >= 0 &&
                 lamina_image_stat_id(job->cli->store, info.image_id, &image) >= 0)
                memcpy(job->image, image.digest, sizeof(job->image));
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
                inherited_keep_only(&plan->pull.inherited);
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

static bool has_id_map(const struct plan *plan)
{
        return plan->mount.map.n_uids > 0 || plan->mount.map.n_gids > 0;
}

/*
 * A runtime needs a path, which a mount from the service lacks. In a user namespace it cannot pass the
 * store's directories either. Returns -1 if the program did not start.
 */
static int run_in_tree(struct job *job, struct plan *plan)
{
        _cleanup_free_ char *rootfs = format_string("%s/rootfs", plan->spare_directory);
        const bool moves = plan->kind->wants_bundle || mountpoint_is_loose(job->mountpoint) ||
                           (plan->kind->for_runtime && has_id_map(plan));
        int status = -1;

        job->bundle = plan->kind->wants_bundle ? plan->spare_directory : NULL;
        job->tree = job->bundle ? rootfs
                    : moves     ? plan->spare_directory
                                : lamina_mountpoint_path(job->mountpoint);

        if ((!job->bundle || attach_scratch(job->bundle) == 0) &&
            (!moves || attach_tree(job->mountpoint, job->tree) == 0) &&
            extra_mounts_attach(&plan->extra_mounts, job->cli->store, job->tree, job->mount_options) == 0)
                status = run_program(job, plan);

        extra_mounts_detach(&plan->extra_mounts);
        if (moves)
                detach_tree(plan->spare_directory);
        job->tree = NULL;
        return status;
}

static struct lamina_commit_options commit_options(const struct job *job, const struct plan *plan)
{
        return (struct lamina_commit_options){
                .struct_size = sizeof(struct lamina_commit_options),
                .tag = option_value(job->cli, "commit"),
                .labels = plan->commit_labels.items,
                .n_labels = plan->commit_labels.n,
        };
}

static int check_commit(const struct job *job, const struct plan *plan)
{
        struct lamina_commit_options options = commit_options(job, plan);
        int r;

        options.flags = LAMINA_COMMIT_DRY_RUN;
        r = options.tag ? lamina_commit(job->layer, &options, NULL, NULL) : 0;

        /* The first release's service cannot tell beforehand, and only its words set that apart. */
        if (r == -EINVAL && strstr(lamina_last_error(), "CommitLayer has no option \"dry-run\""))
                return 0;
        return r < 0 ? fail_library() : 0;
}

/* Standard output was the program's until now. */
static int report_commit(const struct job *job, const struct plan *plan, const lamina_layer *top,
                         uint64_t image_id)
{
        struct lamina_image_info image = { .struct_size = sizeof(image) };

        if (lamina_image_stat_id(job->cli->store, image_id, &image) < 0)
                return fail_library();
        if (dup2(plan->report_fd, STDOUT_FILENO) >= 0) {
                made_image_write_json(top, &image);
                if (fflush(stdout) == 0)
                        return 0;
        }
        return fail_errno(errno, "cannot write \"%s\"", option_value(job->cli, "commit-report"));
}

static int commit(const struct job *job, struct plan *plan)
{
        struct lamina_commit_options options = commit_options(job, plan);
        _cleanup_(lamina_releasep) lamina_layer *top = NULL;
        uint64_t image_id = 0;
        int r;

        options.progress = progress_report;
        options.warning = progress_warning;
        progress_begin();
        signals_release(&plan->signals);
        if (!follow_parent(plan->front, SIGTERM))
                return EXIT_OWN_FAILURE;

        r = job_stream_wait(&plan->pull) ?: lamina_commit(job->layer, &options, &top, &image_id);
        progress_clear();
        if (r >= 0)
                return plan->report_fd >= 0 && report_commit(job, plan, top, image_id) != 0 ? EXIT_OWN_FAILURE
                                                                                            : 0;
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

/* Also in a throwaway layer, where the program may have read zeros in place of what it wrote. */
static int check_writes(const struct job *job, const struct plan *plan)
{
        const int status = extra_mounts_check_writes(&plan->extra_mounts, job->cli->store);

        if (plan->mount.options.flags & LAMINA_MOUNT_READ_ONLY)
                return status;
        return lost_writes_check(job->cli->store, lamina_layer_id(job->layer)) ?: status;
}

static int mount_layer(struct job *job, const struct plan *plan)
{
        if ((plan->in_place ? get_layer : create_layer)(job, plan) ||
            option_check_tags_are_no_layers(job->cli, "commit"))
                return EXIT_FAILURE;
        return lamina_mount(job->layer, &plan->mount.options, &job->mountpoint) < 0 ? fail_library() : 0;
}

/* A watcher would take the removal of a first layer with the job's name or labels for the job's end. */
static int mount_first_layer(struct job *job, struct plan *plan)
{
        _cleanup_(lamina_releasep) lamina_layer *top = NULL;

        if (!plan->in_place && (option_given(job->cli, "name") || option_given(job->cli, "label")) &&
            directories_foresee(job, plan->kind, &plan->extra_mounts, &plan->create, &top))
                return EXIT_FAILURE;
        return mount_layer(job, plan);
}

static int provide_directories(struct job *job, struct plan *plan)
{
        struct lamina_info info = { .struct_size = sizeof(info) };
        _cleanup_(lamina_releasep) lamina_layer *parent = NULL;

        if (!directories_add_lacking(job, plan->kind, &plan->extra_mounts, &plan->create))
                return 0;

        /* Between the two layers, nothing else would keep the image from being evicted. */
        if (lamina_stat_id(job->cli->store, lamina_layer_id(job->layer), &info) >= 0 && info.parent_id != 0)
                (void) lamina_get_id(job->cli->store, info.parent_id, &parent);

        if (lamina_unmount(job->mountpoint, 0) < 0)
                return fail_library();
        drop_layer(job, plan);
        image_config_free(&job->config);
        job->config = (struct image_config){};
        return lamina_store_drain(job->cli->store) < 0 ? fail_library() : mount_layer(job, plan);
}

static int pull_images(struct job *job, struct plan *plan)
{
        int r = 0;

        for (size_t i = 0; i < plan->extra_mounts.n && r == 0; i++)
                r = job_pull(job->cli, &plan->pull, &plan->extra_mounts.items[i].ref);
        return r != 0 || plan->in_place ? r : job_pull_own(job->cli, &plan->pull, &job->ref);
}

static int keep(struct cli *cli, struct plan *plan)
{
        _cleanup_(job_free) struct job job = { .cli = cli,
                                               .ref = format_string("%s", cli->arguments[0]),
                                               .name = layer_name(cli),
                                               .mount_options = &plan->mount.options };
        const size_t n_given = plan->create.n_files;
        bool started;
        int status;

        /* The store's descriptors must belong to the namespace that the mount is made in. */
        if (enter_private_mounts() || cli_open_store(cli) || pull_images(&job, plan) ||
            mount_first_layer(&job, plan) || (!plan->in_place && provide_directories(&job, plan)) ||
            check_commit(&job, plan)) {
                drop_layer(&job, plan);
                return EXIT_OWN_FAILURE;
        }

        hidden_files_warn(&job, plan->create.files, n_given, plan->kind->covered, &plan->extra_mounts);
        note_image(&job, plan);
        job.store_root = lamina_store_root(cli->store);
        status = run_in_tree(&job, plan);
        started = status >= 0;
        if (!started)
                status = EXIT_OWN_FAILURE;
        lasting_mounts_end_all(cli->store);

        status = check_layer_survived(&job, status, status == 0 && option_given(cli, "commit"));

        /* Lazily, which takes along whatever the program mounted inside. */
        if (lamina_unmount(job.mountpoint, LAMINA_UNMOUNT_LAZY) < 0)
                warn("%s", lamina_last_error());
        if (job_stream_check(&plan->pull) != 0)
                status = EXIT_OWN_FAILURE;
        if (started && check_writes(&job, plan) != 0)
                status = status ?: EXIT_OWN_FAILURE;
        if (status == 0 && option_given(cli, "commit"))
                status = commit(&job, plan);

        if (plan->pinned && started && status != 0)
                note("kept the job's layer \"%s\"", job.name);
        else
                drop_layer(&job, plan);
        return status;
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

static int check_modes(const struct cli *cli)
{
        for (const struct cli_option *option = create_options; option_given(cli, "in-place") && option->name;
             option++)
                if (option_given(cli, option->name))
                        return fail_usage(cli, "--in-place creates no layer, and so takes no --%s",
                                          option->name);
        if (option_given(cli, "in-place") && option_given(cli, "name"))
                return fail_usage(cli, "--in-place creates no layer, and so takes no --name");
        if (option_given(cli, "in-place"))
                option_warn_unused(cli, "keep-on-failure", "with --in-place");

        if (option_given(cli, "keep-on-failure") && option_given(cli, "memory"))
                return fail_usage(
                        cli,
                        "a job's memory ends with it, so --keep-on-failure cannot keep it (use create --memory, and --in-place)");
        if (option_given(cli, "commit-report") && !option_given(cli, "commit"))
                return fail_usage(cli, "--commit-report needs --commit");
        return 0;
}

static bool anyone_may_reach(const char *directory)
{
        _cleanup_free_ char *real = realpath(directory, NULL);
        struct stat st;

        for (char *path = real; path && stat(path, &st) == 0 && (st.st_mode & S_IXOTH); path = dirname(path))
                if (streq(path, "/"))
                        return true;
        return false;
}

static int make_plan(const struct cli *cli, struct plan *plan)
{
        const char *temporary = getenv("TMPDIR"), *report = option_value(cli, "commit-report");
        int r = create_request_parse(cli, &plan->create);

        if (r == 0)
                r = mount_request_parse(cli, &plan->mount);
        if (r == 0)
                r = check_modes(cli) ?: extra_mounts_parse(cli, &plan->extra_mounts);
        if (r == 0)
                r = job_pull_parse(cli, &plan->pull);
        if (r != 0)
                return r == EXIT_USAGE ? r : EXIT_OWN_FAILURE;
        if (option_check_commit_tag(cli) != 0 || read_commit_labels(cli, &plan->commit_labels) != 0)
                return EXIT_USAGE;
        if (option_given(cli, "commit") && option_given(cli, "view"))
                return fail_usage(cli, "a --view has no changes to --commit");

        if (report &&
            (plan->report_fd = open(report, O_WRONLY | O_CREAT | O_TRUNC | O_APPEND | O_CLOEXEC, 0666)) < 0) {
                fail_errno(errno, "cannot write \"%s\"", report);
                return EXIT_OWN_FAILURE;
        }

        if (!temporary || *temporary != '/' || (has_id_map(plan) && !anyone_may_reach(temporary)))
                temporary = "/tmp";
        plan->spare_directory = format_string("%s/lamina-job-%016" PRIx64, temporary, unique_number());

        plan->in_place = option_given(cli, "in-place");
        plan->pinned = option_given(cli, "keep-on-failure") && !plan->in_place;
        plan->create.options.flags |= LAMINA_CREATE_VOLATILE | (plan->pinned ? 0 : LAMINA_CREATE_EPHEMERAL);
        plan->mount.options.flags |= plan->in_place ? LAMINA_MOUNT_JOIN : 0;
        return 0;
}

/* Returns in the keeper too, which then closes its store as any command does. */
int job_run(struct cli *cli, const struct job_kind *kind)
{
        _cleanup_(plan_free) struct plan plan = { .kind = kind, .report_fd = -EBADF, .front = getpid() };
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
