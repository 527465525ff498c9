/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The values of options. Each option_*() returns 0, or says what is wrong and returns EXIT_USAGE. If the
 * option was not given, `ret` keeps its value.
 */
#pragma once

#include "cli/command.h"

int option_number(const struct cli *cli, const char *name, uint64_t min, uint64_t max, uint64_t *ret);

/* Bytes, such as 4096, 512K or 1.5GiB. All units are powers of 1,024. */
int option_size(const struct cli *cli, const char *name, uint64_t *ret);

/* Microseconds, from such as 90 (seconds), 250ms, 1.5h or 2d12h. */
int option_duration(const struct cli *cli, const char *name, uint64_t *ret);

/* The position of the value among the words of the option's placeholder, "one|two|three". */
int option_choice(const struct cli *cli, const char *name, unsigned *ret);

/* A bit for the position of every value given. */
int option_choices(const struct cli *cli, const char *name, unsigned *ret);

/* Warns, if the option was given, that it has no effect `when`, such as "with --json". */
void option_warn_unused(const struct cli *cli, const char *name, const char *when);

/* Warns of each KEY=VALUE that a later one with the same key overrides. */
void option_warn_overridden(const struct cli *cli, const char *name);

struct labels {
        struct lamina_label *items;
        size_t n;
};

void labels_free(struct labels *labels);

/* Adds KEY=VALUE, in place of an earlier value of that key. A bare KEY gets `bare_value`, which may be NULL.
 */
void labels_add(struct labels *labels, const char *text, const char *bare_value);

/* Every KEY=VALUE given. A bare KEY gets an empty value, or in a filter NULL, for "any". */
int option_labels(const struct cli *cli, const char *name, struct labels *ret);
int option_label_filter(const struct cli *cli, const char *name, struct labels *ret);

struct id_map {
        struct lamina_id_range *uids;
        size_t n_uids;
        struct lamina_id_range *gids;
        size_t n_gids;
};

void id_map_free(struct id_map *map);

/* Every [u:|g:]INSIDE:OUTSIDE:COUNT given, also as lists with commas. */
int option_id_map(const struct cli *cli, const char *name, struct id_map *ret);
