/* SPDX-License-Identifier: Apache-2.0 */
/* Finding the user's configuration through the environment. */
#pragma once

/* `$variable`, else `$HOME` and `below_home`; then `rest`. Either of the first two may be NULL, or both. */
struct config_path {
        const char *variable;
        const char *below_home;
        const char *rest;
};

/* Gives NULL where the environment names no such place. */
int config_path_resolve(const struct config_path *place, char **ret);

/* NULL for a variable that is empty, too, and in a setuid program. */
const char *environment_get(const char *name);
