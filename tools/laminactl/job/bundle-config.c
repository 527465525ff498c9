/* SPDX-License-Identifier: Apache-2.0 */
#include "job/bundle-config.h"

#include "common/jansson-library.h"
#include "job/program.h"
#include "job/user.h"

/* clang-format off */
static const char *const capabilities[] = {
        "CAP_AUDIT_WRITE", "CAP_CHOWN", "CAP_DAC_OVERRIDE", "CAP_FOWNER", "CAP_FSETID", "CAP_KILL",
        "CAP_NET_BIND_SERVICE", "CAP_SETFCAP", "CAP_SETGID", "CAP_SETPCAP", "CAP_SETUID", "CAP_SYS_CHROOT", NULL,
};

static const char *const masked_paths[] = {
        "/proc/acpi", "/proc/asound", "/proc/kcore", "/proc/keys", "/proc/latency_stats", "/proc/sched_debug",
        "/proc/scsi", "/proc/timer_list", "/sys/devices/virtual/powercap", "/sys/firmware", NULL,
};

static const char *const read_only_paths[] = {
        "/proc/bus", "/proc/fs", "/proc/irq", "/proc/sys", "/proc/sysrq-trigger", NULL,
};

static const struct {
        const char *place, *type, *options[7];
} mounts[] = {
        { "/proc", "proc", { "nosuid", "noexec", "nodev" } },
        { "/dev", "tmpfs", { "nosuid", "mode=755", "size=64m" } },
        { "/dev/pts", "devpts", { "nosuid", "noexec", "newinstance", "ptmxmode=666", "mode=620" } },
        { "/dev/shm", "tmpfs", { "nosuid", "noexec", "nodev", "mode=1777", "size=64m" } },
        { "/dev/mqueue", "mqueue", { "nosuid", "noexec", "nodev" } },
        { "/sys", "sysfs", { "nosuid", "noexec", "nodev", "ro" } },
};
/* clang-format on */

/* Each of these gives NULL for text that is not UTF-8, and so then does whatever it is packed into. */

static json_t *append(json_t *array, json_t *item)
{
        return sym_json_array_append_new(array, item) < 0 ? NULL : array;
}

static json_t *pack_texts(const char *const *texts)
{
        json_t *array = sym_json_array();

        for (; *texts; texts++)
                array = append(array, sym_json_string(*texts));
        return array;
}

static json_t *pack_words(struct words words)
{
        *ARRAY_APPEND(words.items, words.n) = NULL;
        return pack_texts((const char *const *) words.items);
}

static json_t *pack_id_map(const struct lamina_id_range *ranges, size_t n)
{
        json_t *array = sym_json_array();

        for (size_t i = 0; i < n; i++)
                array = append(array,
                               sym_json_pack("{sI sI sI}", "containerID", (json_int_t) ranges[i].inside,
                                             "hostID", (json_int_t) ranges[i].outside, "size",
                                             (json_int_t) ranges[i].count));
        return array;
}

static json_t *pack_mounts(void)
{
        json_t *array = sym_json_array();

        for (size_t i = 0; i < ELEMENTSOF(mounts); i++)
                array = append(array, sym_json_pack("{ss ss ss so}", "destination", mounts[i].place, "type",
                                                    mounts[i].type, "source", mounts[i].type, "options",
                                                    pack_texts(mounts[i].options)));
        return array;
}

static json_t *pack_linux(const struct job *job)
{
        static const char *const kinds[] = { "pid", "mount", "ipc", "uts", "network", "user" };
        const struct lamina_mount_options *mount = job->mount_options;
        const bool mapped = mount->n_uid_map > 0 || mount->n_gid_map > 0;
        json_t *namespaces = sym_json_array();

        for (size_t i = 0; i < ELEMENTSOF(kinds); i++)
                if (mapped || !streq(kinds[i], "user"))
                        namespaces = append(namespaces, sym_json_pack("{ss}", "type", kinds[i]));

        return sym_json_pack("{so so* so* ss* so so}", "namespaces", namespaces, "uidMappings",
                             mapped ? pack_id_map(mount->uid_map, mount->n_uid_map) : NULL, "gidMappings",
                             mapped ? pack_id_map(mount->gid_map, mount->n_gid_map) : NULL, "mountLabel",
                             mount->selinux_label, "maskedPaths", pack_texts(masked_paths), "readonlyPaths",
                             pack_texts(read_only_paths));
}

static json_t *pack_process(const struct job *job, struct words words, const struct user *user)
{
        const char *const *granted = user->uid == 0 ? capabilities : (const char *const[]){ NULL };
        const char *directory = program_directory(job) ?: "";
        json_t *groups = sym_json_array();

        for (size_t i = 0; i < user->n_groups; i++)
                groups = append(groups, sym_json_integer(user->groups[i]));

        return sym_json_pack(
                "{sb s{sI sI so} so so ss+ s{so so so} sb}", "terminal",
                isatty(STDIN_FILENO) && isatty(STDOUT_FILENO), "user", "uid", (json_int_t) user->uid, "gid",
                (json_int_t) user->gid, "additionalGids", groups, "args", pack_words(words), "env",
                pack_words(program_environment(job, user->home)), "cwd", *directory == '/' ? "" : "/",
                directory, "capabilities", "bounding", pack_texts(capabilities), "effective",
                pack_texts(granted), "permitted", pack_texts(granted), "noNewPrivileges", true);
}

static int write_document(const json_t *document, const char *directory)
{
        const size_t size = sym_json_dumpb(document, NULL, 0, JSON_INDENT(2));
        _cleanup_free_ char *path = format_string("%s/config.json", directory), *text = allocate(size + 1, 1);
        FILE *file = fopen(path, "wxe");
        bool written;

        (void) sym_json_dumpb(document, text, size, JSON_INDENT(2));
        written = file && fprintf(file, "%s\n", text) >= 0;
        if (!file || fclose(file) != 0 || !written)
                return fail_errno(errno, "cannot write %s", path);
        return 0;
}

int bundle_config_write(const struct job *job)
{
        struct words given = {}, words;
        char why[LAZY_ERROR_SIZE];
        const json_t *document;
        struct user user;
        const char *word;

        for (size_t cursor = 0; (word = option_next(job->cli, "arg", &cursor));)
                *ARRAY_APPEND(given.items, given.n) = (char *) word;
        words = program_words(job, given);
        if (words.n == 0)
                *ARRAY_APPEND(words.items, words.n) = (char *) "sh";

        if (lazy_load(&jansson_library, why) < 0)
                return fail("cannot write the bundle: %s", why);
        if (user_resolve(job->tree, option_value(job->cli, "user") ?: job->config.user ?: "", &user) != 0)
                return EXIT_FAILURE;

        document = sym_json_pack("{ss s{ss sb} so so so}", "ociVersion", "1.0.2", "root", "path", job->tree,
                                 "readonly", (job->mount_options->flags & LAMINA_MOUNT_READ_ONLY) != 0,
                                 "process", pack_process(job, words, &user), "mounts", pack_mounts(), "linux",
                                 pack_linux(job));
        if (!document)
                return fail("cannot write the bundle: a word, a variable or a path is not UTF-8");
        return write_document(document, job->bundle);
}
