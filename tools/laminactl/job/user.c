/* SPDX-License-Identifier: Apache-2.0 */
#include "job/user.h"

#include <fcntl.h>
#include <grp.h>
#include <pwd.h>
#include <sys/stat.h>

#include "job/namespace.h"
#include "output/message.h"

#define DATABASE_SIZE_MAX (64 << 20)

/* NULL unless it is an ordinary file: an image could have a device or a FIFO there. */
static FILE *open_database(const char *tree, const char *path)
{
        _cleanup_close_ int tree_fd = open(tree, O_PATH | O_CLOEXEC), fd = tree_open(tree_fd, path, O_PATH);
        _cleanup_free_ char *again = format_string("/proc/self/fd/%d", fd);
        struct stat st;

        if (fd < 0 || fstat(fd, &st) < 0 || !S_ISREG(st.st_mode) || st.st_size > DATABASE_SIZE_MAX)
                return NULL;
        return fopen(again, "re");
}

static bool parse_id(const char *text, uint32_t *ret)
{
        const unsigned long long id = strtoull(text, NULL, 10);

        *ret = (uint32_t) id;
        return *text && text[strspn(text, "0123456789")] == '\0' && id < UINT32_MAX;
}

/* Gives the user's name, if the tree knows one. */
static int find_user(const char *tree, const char *text, struct user *user, char **ret_name)
{
        FILE *file = open_database(tree, "/etc/passwd");
        const bool is_number = parse_id(text, &user->uid);
        const struct passwd *entry;

        while (file && !*ret_name && (entry = fgetpwent(file)))
                if (is_number ? entry->pw_uid == user->uid : streq(entry->pw_name, text)) {
                        user->uid = entry->pw_uid;
                        user->gid = entry->pw_gid;
                        user->home = format_string("%s", entry->pw_dir ?: "/");
                        *ret_name = format_string("%s", entry->pw_name);
                }
        if (file)
                fclose(file);
        return is_number || *ret_name ? 0 : fail("the image's /etc/passwd has no user \"%s\"", text);
}

static int find_group(const char *tree, const char *text, struct user *user)
{
        bool found = parse_id(text, &user->gid);
        FILE *file = found ? NULL : open_database(tree, "/etc/group");
        const struct group *entry;

        while (file && !found && (entry = fgetgrent(file))) {
                found = streq(entry->gr_name, text);
                user->gid = entry->gr_gid;
        }
        if (file)
                fclose(file);
        return found ? 0 : fail("the image's /etc/group has no group \"%s\"", text);
}

static void find_memberships(const char *tree, const char *name, struct user *user)
{
        FILE *file = open_database(tree, "/etc/group");
        const struct group *entry;

        while (file && (entry = fgetgrent(file)))
                for (char *const *member = entry->gr_mem; *member; member++)
                        if (streq(*member, name))
                                *ARRAY_APPEND(user->groups, user->n_groups) = entry->gr_gid;
        if (file)
                fclose(file);
}

int user_resolve(const char *tree, const char *text, struct user *ret)
{
        _cleanup_free_ char *copy = format_string("%s", text), *name = NULL;
        char *group = copy;
        const char *user = strsep(&group, ":");

        *ret = (struct user){};
        if (find_user(tree, *user ? user : "0", ret, &name) != 0)
                return EXIT_FAILURE;
        if (!ret->home)
                ret->home = ret->uid == 0 ? "/root" : "/";

        /* As the image specification has it, a group that is named is the only one. */
        if (group && *group)
                return find_group(tree, group, ret);
        if (name)
                find_memberships(tree, name, ret);
        return 0;
}
