/* SPDX-License-Identifier: Apache-2.0 */
#include "cli/suggest.h"

#include <sys/param.h>

#include "util.h"

#define WORD_MAX 32

struct search {
        const char *word;
        const char *best;
        size_t best_distance;
};

/* Insertions, deletions, replacements and swaps of neighbours that turn `a` into `b`. */
static size_t distance(const char *a, size_t n, const char *b, size_t m)
{
        size_t cost[WORD_MAX + 1][WORD_MAX + 1];

        for (size_t i = 0; i <= n; i++)
                for (size_t j = 0; j <= m; j++) {
                        size_t best = i + j;

                        if (i > 0 && j > 0) {
                                best = MIN(cost[i - 1][j], cost[i][j - 1]) + 1;
                                best = MIN(best, cost[i - 1][j - 1] + (a[i - 1] != b[j - 1]));
                        }
                        if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                                best = MIN(best, cost[i - 2][j - 2] + 1);
                        cost[i][j] = best;
                }
        return cost[n][m];
}

static void consider(struct search *search, const char *candidate)
{
        size_t n = strlen(search->word), m = strlen(candidate), found;

        if (n > WORD_MAX || m > WORD_MAX)
                return;

        found = n >= 3 && strncmp(search->word, candidate, n) == 0 ? 1
                                                                   : distance(search->word, n, candidate, m);
        if (found <= (n > 4 ? 2 : 1) && (!search->best || found < search->best_distance)) {
                search->best = candidate;
                search->best_distance = found;
        }
}

const char *suggest_command(const char *word)
{
        /* What other tools call the same thing. */
        static const char *const synonyms[][2] = {
                { "list", "ls" },           { "ps", "ls" },       { "remove", "rm" },
                { "delete", "rm" },         { "rmi", "rm" },      { "untag", "rm" },
                { "load", "import" },       { "save", "export" }, { "info", "status" },
                { "fsck", "check" },        { "gc", "prune" },    { "df", "du" },
                { "version", "--version" },
        };
        struct search search = { .word = word };

        for (size_t i = 0; i < ELEMENTSOF(synonyms); i++)
                if (streq(word, synonyms[i][0]))
                        return synonyms[i][1];

        for (const struct command *const *command = command_list(); *command; command++)
                if ((*command)->topic != TOPIC_HIDDEN)
                        consider(&search, (*command)->name);
        return search.best;
}

const char *suggest_option(const struct command *command, const char *word)
{
        struct search search = { .word = word };
        const struct cli_option *option;

        for (size_t cursor = 0; (option = command_next_option(command, &cursor));)
                consider(&search, option->name);
        for (option = global_options; option->name; option++)
                consider(&search, option->name);
        return search.best;
}
