/* SPDX-License-Identifier: Apache-2.0 */
#include "laminactl.h"

static int run(struct cli *cli)
{
        if (cli_open_store(cli) != 0)
                return EXIT_FAILURE;
        if (lamina_tag(cli->store, cli->arguments[0], cli->arguments[1]) < 0)
                return fail_library();

        if (cli->json)
                print_result(true, "tag", cli->arguments[1]);
        return 0;
}

static const struct example examples[] = {
        { "Choose the image that new jobs start from", "laminactl tag debian ci/base:current" },
        {},
};

static const struct command command = {
        .name = "tag",
        .topic = TOPIC_IMAGES,
        .arguments = "REF NAME",
        .summary = "Give an image a name",
        .description =
                "REF may be the ChainID of a layer, unless several images have it on top. All of Docker's spellings of a name are one tag. "
                "An existing tag moves in one step: a create at that moment gets the old image or the "
                "new. The old image stays, untagged, until it is removed or pruned. To drop a tag, use rm.",
        .min_arguments = 2,
        .max_arguments = 2,
        .examples = examples,
        .run = run,
};
REGISTER_COMMAND(command)
