/* SPDX-License-Identifier: Apache-2.0 */
#include "registry/config-paths.h"

#include "registry/secret.h"

const char *environment_get(const char *name)
{
        const char *value = secure_getenv(name);

        return value && *value ? value : NULL;
}

int config_path_resolve(const struct config_path *place, char **ret)
{
        const char *start = place->variable ? environment_get(place->variable) : "";
        const char *home = environment_get("HOME");

        if (start)
                return string_format(ret, "%s%s", start, place->rest);
        if (home && place->below_home)
                return string_format(ret, "%s%s%s", home, place->below_home, place->rest);

        *ret = NULL;
        return 0;
}
