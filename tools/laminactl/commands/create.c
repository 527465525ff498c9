/* SPDX-License-Identifier: Apache-2.0 */
#include "layers/options.h"

static int run(struct cli *cli)
{
        _cleanup_(create_request_free) struct create_request request = {};
        _cleanup_(lamina_releasep) lamina_layer *layer = NULL;
        const char *name = cli->arguments[0], *parent = cli->arguments[1];
        struct json json = {};
        int r;

        r = create_request_parse(cli, &request);
        if (r == 0)
                r = cli_open_store(cli);
        if (r != 0)
                return r;

        if (lamina_create(cli->store, name, parent, &request.options, cli->json ? &layer : NULL) < 0)
                return fail_library();

        if (cli->json) {
                json_begin_object(&json, NULL);
                json_id(&json, "id", lamina_layer_id(layer));
                json_string(&json, "name", name);
                json_end_object(&json);
        }
        return 0;
}

static const struct example examples[] = {
        { "A container's layer", "laminactl create web-1 debian" },
        { "A quick one for a job, with its own hosts file",
          "laminactl create --volatile --label job=42 --init-file /etc/hosts=/etc/hosts job-42 debian" },
        {},
};

static const struct command command = {
        .name = "create",
        .topic = TOPIC_LAYERS,
        .arguments = "NAME [PARENT]",
        .summary = "Create a writable layer",
        .description =
                "The layer shows the files of PARENT, an image or a committed layer, or starts empty. It "
                "stays until it is removed. Of many who create one name at once, exactly one succeeds.",
        .min_arguments = 1,
        .max_arguments = 2,
        .options = { create_options },
        .examples = examples,
        .run = run,
};
REGISTER_COMMAND(command)
