/* SPDX-License-Identifier: Apache-2.0 */
#include <sys/stat.h>

#include "laminactl.h"

static const char *type_name(uint32_t mode)
{
        return S_ISDIR(mode) ? "directory" : S_ISREG(mode) ? "file" : S_ISLNK(mode) ? "symlink" : "special";
}

static int print_change(void *userdata, const struct lamina_change *change)
{
        const enum style style = change->kind == LAMINA_CHANGE_ADDED     ? STYLE_GREEN
                                 : change->kind == LAMINA_CHANGE_DELETED ? STYLE_RED
                                                                         : STYLE_YELLOW;
        const char letter[] = { (char) change->kind, '\0' };
        struct json *json = userdata;

        if (json) {
                json_begin_object(json, NULL);
                json_string(json, "kind", letter);
                json_string(json, "path", change->path);
                json_string(json, "type", type_name(change->mode));
                json_end_object(json);
        } else {
                printf("%s%s%s ", style_code(stdout, style), letter, style_code(stdout, STYLE_PLAIN));
                print_line(change->path);
        }
        return ferror(stdout);
}

static int run(struct cli *cli)
{
        _cleanup_(lamina_releasep) lamina_layer *layer = NULL;
        struct json json = {};
        int r;

        r = cli_open_store(cli);
        if (r != 0)
                return r;
        if (lamina_get(cli->store, cli->arguments[0], &layer) < 0)
                return fail_library();

        if (cli->json)
                json_begin_array(&json, NULL);

        /* Only a failed write cancels, and main() reports those. */
        r = lamina_diff(layer, NULL, print_change, cli->json ? &json : NULL);
        if (r < 0 && r != -ECANCELED)
                return fail_library();

        if (cli->json)
                json_end_array(&json);
        return 0;
}

static const struct example examples[] = {
        { "See what a container has written", "laminactl diff web-1" },
        { "List only what it has deleted", "laminactl diff web-1 | grep '^D'" },
        {},
};

static const struct command command = {
        .name = "diff",
        .topic = TOPIC_QUERIES,
        .arguments = "REF",
        .summary = "List what a layer changes",
        .description =
                "Prints one line for each difference from the layer's parent: A for added, C for changed or D for "
                "deleted, then the path. A directory counts as changed when something in it has, and a deleted "
                "directory stands for all that it held. The layer may be mounted.",
        .min_arguments = 1,
        .max_arguments = 1,
        .examples = examples,
        .run = run,
};
REGISTER_COMMAND(command)
