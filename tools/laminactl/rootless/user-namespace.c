/* SPDX-License-Identifier: Apache-2.0 */
#include "rootless/user-namespace.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/wait.h>

#include "output/message.h"
#include "rootless/subordinate.h"

struct mapping {
        const char *source;
        const char *program;
        const char *file;
        struct id_ranges ranges;
        pid_t mapper; /* 0 where our own id is all that there is to map */
};

/* Set-user-id programs have no power inside the namespace, so this child stays outside and waits for it. */
__attribute__((noreturn)) static void become_mapper(const struct mapping *mapping, pid_t target, int go_fd)
{
        char *words[3 * ID_RANGES_MAX + 3] = { (char *) mapping->program, format_string("%d", target) };
        char go;

        for (size_t i = 0; i < mapping->ranges.n; i++) {
                const struct lamina_id_range *range = &mapping->ranges.items[i];

                words[3 * i + 2] = format_string("%" PRIu32, range->inside);
                words[3 * i + 3] = format_string("%" PRIu32, range->outside);
                words[3 * i + 4] = format_string("%" PRIu32, range->count);
        }

        if (read(go_fd, &go, 1) == 1) {
                execvp(words[0], words);
                fail_errno(errno, "cannot run %s, of the package uidmap", words[0]);
        }
        _exit(EXIT_FAILURE);
}

static int start_mapper(struct mapping *mapping, enum id_kind kind, const int go[static 2])
{
        pid_t self = getpid();

        if (subordinate_ranges(kind, &mapping->ranges) != 0)
                return EXIT_FAILURE;
        if (mapping->ranges.n == 1)
                return 0;

        mapping->mapper = fork();
        if (mapping->mapper == 0) {
                close(go[1]);
                become_mapper(mapping, self, go[0]);
        }
        return mapping->mapper < 0 ? fail_errno(errno, "cannot start a process") : 0;
}

static int write_setting(const char *path, const char *text)
{
        _cleanup_close_ int fd = open(path, O_WRONLY | O_CLOEXEC);

        return fd < 0 || write(fd, text, strlen(text)) < 0 ? fail_errno(errno, "cannot write %s", path) : 0;
}

static int map_own_id(const struct mapping *mapping)
{
        _cleanup_free_ char *line = format_string("0 %" PRIu32 " 1", mapping->ranges.items[0].outside);

        return write_setting(mapping->file, line);
}

static int fail_denied(const char *what)
{
        return fail("cannot work without root: the system's security policy denies %s (for AppArmor, have "
                    "root copy %s to /etc/apparmor.d and run `systemctl reload apparmor`)",
                    what, APPARMOR_PROFILE);
}

static int leave_host(int go_fd)
{
        if (unshare(CLONE_NEWUSER) < 0)
                return errno == EACCES
                               ? fail_denied("it a user namespace")
                               : fail_errno(errno, "cannot make the user namespace that working without "
                                                   "root takes (see the sysctl user.max_user_namespaces)");

        /* This is the first use of a capability in it. */
        if (unshare(CLONE_NEWNS) < 0)
                return errno == EPERM ? fail_denied("its user namespace all capabilities")
                                      : fail_errno(errno, "cannot make a mount namespace");

        /* A byte for each mapper. */
        return write(go_fd, "ug", 2) < 0 ? fail_errno(errno, "cannot start mapping ids") : 0;
}

static void await_mapper(const struct mapping *mapping)
{
        while (mapping->mapper > 0 && waitpid(mapping->mapper, NULL, 0) < 0 && errno == EINTR)
                continue;
}

int user_namespace_enter(void)
{
        struct mapping users = { .source = "/etc/subuid",
                                 .program = "newuidmap",
                                 .file = "/proc/self/uid_map" };
        struct mapping groups = { .source = "/etc/subgid",
                                  .program = "newgidmap",
                                  .file = "/proc/self/gid_map" };
        _cleanup_free_ char *own_id = format_string("%u", geteuid());
        int go[2], r;

        /* Inside we are root, but the logins to use are still this user's. */
        if (setenv("LAMINA_ROOTLESS_UID", own_id, 1) < 0)
                return fail_errno(errno, "cannot set the environment");
        if (pipe2(go, O_CLOEXEC) < 0)
                return fail_errno(errno, "cannot make a pipe");

        r = start_mapper(&users, ID_USER, go) || start_mapper(&groups, ID_GROUP, go) || leave_host(go[1]);
        close(go[0]);
        close(go[1]);
        await_mapper(&users);
        await_mapper(&groups);

        if (r == 0 && users.mapper == 0)
                r = map_own_id(&users);
        if (r == 0 && groups.mapper == 0)
                r = write_setting("/proc/self/setgroups", "deny") || map_own_id(&groups);
        if (r != 0)
                return EXIT_FAILURE;

        /* The mappers' exit status is lost where SIGCHLD is ignored, but the result shows. */
        if (geteuid() != 0 || getegid() != 0)
                return fail("cannot map the subordinate ids that %s gives you",
                            geteuid() != 0 ? users.source : groups.source);
        return 0;
}
