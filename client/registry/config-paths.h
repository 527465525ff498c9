/* SPDX-License-Identifier: Apache-2.0 */
/* Finding the user's configuration through the environment. */
#pragma once

#include <sys/types.h>

/* `$variable`, else the home directory and `below_home`; then `rest`. Either of the first two may be NULL, or
 * both. */
struct config_path {
        const char *variable;
        const char *below_home;
        const char *rest;
};

/* Gives NULL where the environment names no such place. */
int config_path_resolve(const struct config_path *place, char **ret);

/* Whose configuration it is: the effective user, or the one that $LAMINA_ROOTLESS_UID says root stands for.
 */
uid_t config_user(void);

/* Sets the message for a file that cannot be read. Gives -EINVAL for -ENOENT, which would read as a missing
 * image. */
int config_unreadable(int error, const char *what, const char *path);

/* NULL for a variable that is empty, too, and in a setuid program. */
const char *environment_get(const char *name);
