/* SPDX-License-Identifier: Apache-2.0 */
#include "registry/config-paths.h"

#include <pwd.h>
#include <string.h>

#include "base/error.h"
#include "registry/secret.h"

const char *environment_get(const char *name)
{
        const char *value = secure_getenv(name);

        return value && *value ? value : NULL;
}

uid_t config_user(void)
{
        const char *outside = geteuid() == 0 ? environment_get("LAMINA_ROOTLESS_UID") : NULL;

        return outside ? (uid_t) strtoul(outside, NULL, 10) : geteuid();
}

int config_path_resolve(const struct config_path *place, char **ret)
{
        const char *start = place->variable ? environment_get(place->variable) : "";
        const char *home = environment_get("HOME");
        struct passwd entry, *found = NULL;
        char strings[4096];

        if (start)
                return string_format(ret, "%s%s", start, place->rest);

        /* Services and cron jobs often have no $HOME. */
        if (!home && place->below_home &&
            getpwuid_r(config_user(), &entry, strings, sizeof(strings), &found) == 0 && found)
                home = found->pw_dir;
        if (home && place->below_home)
                return string_format(ret, "%s%s%s", home, place->below_home, place->rest);

        *ret = NULL;
        return 0;
}

int config_unreadable(int error, const char *what, const char *path)
{
        return error_set(error == -ENOENT ? -EINVAL : error, "cannot read %s in \"%s\": %s", what, path,
                         strerrordesc_np(-error));
}
