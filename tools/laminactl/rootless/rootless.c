/* SPDX-License-Identifier: Apache-2.0 */
#include "rootless/rootless.h"

#include <libgen.h>
#include <sys/stat.h>

#include "output/message.h"
#include "rootless/shared-namespace.h"

static bool has_own_mounts;

static bool may_create(const char *path)
{
        _cleanup_free_ char *copy = format_string("%s", path);
        const char *parent = dirname(copy);

        return access(parent, W_OK) == 0 || (errno == ENOENT && !streq(parent, path) && may_create(parent));
}

/* Any other store is reached through its service, which must see who we really are. */
static bool has_own_store(const struct cli *cli)
{
        const char *root = cli->root ? cli->root : getenv("LAMINA_ROOT");
        struct stat status;

        if (cli->store_options.flags & LAMINA_STORE_BUS)
                return false;
        if (!root || !*root)
                return true;
        if (stat(root, &status) < 0)
                return errno == ENOENT && may_create(root);
        return status.st_uid == geteuid();
}

static bool needs_namespace(const struct cli *cli)
{
        const char *name = cli->command->name;

        if (geteuid() == 0 || cli->command->topic == TOPIC_HIDDEN || streq(name, "help"))
                return false;

        /* Even a listing cleans up after dead clients, whose files may have any of the mapped owners. */
        return streq(name, "unshare") || streq(name, "bench") || has_own_store(cli);
}

/* Where the library will look, for free(); NULL if nowhere. */
static char *store_directory(const struct cli *cli)
{
        const char *root = cli->root ? cli->root : getenv("LAMINA_ROOT");
        const char *data = getenv("XDG_DATA_HOME"), *home = getenv("HOME");

        if (root && *root)
                return format_string("%s", root);
        if (data && *data)
                return format_string("%s/lamina", data);
        return home ? format_string("%s/.local/share/lamina", home) : NULL;
}

int rootless_refuse_memory(const char *name)
{
        if (!has_own_mounts)
                return 0;
        return fail(
                "cannot create \"%s\": without root, its memory would end with this command (do this in the shell that `laminactl unshare` gives)",
                name);
}

int rootless_prepare(const struct cli *cli)
{
        const char *name = cli->command->name;
        _cleanup_free_ char *root = NULL;

        if (!needs_namespace(cli))
                return 0;
        if (streq(name, "mount"))
                return fail(
                        "cannot mount \"%s\": without root, the mount would end with this command (mount it "
                        "in the shell that `laminactl unshare` gives)",
                        cli->arguments[0]);

        /* Nearly always there is none. If there is, it stays open for as long as this process runs. */
        (void) lamina_store_find_lost_segment(cli->root);

        root = streq(name, "unshare") || streq(name, "bench") ? NULL : store_directory(cli);
        has_own_mounts = true;
        if (shared_namespace_enter(root, cli->command->runs_program) == 0)
                return streq(name, "create") && option_given(cli, "memory")
                               ? rootless_refuse_memory(cli->arguments[0])
                               : 0;
        return cli->command->runs_program ? EXIT_OWN_FAILURE : EXIT_FAILURE;
}
