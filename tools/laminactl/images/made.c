/* SPDX-License-Identifier: Apache-2.0 */
#include "images/made.h"

#include "images/tags.h"

void made_image_write_json(const lamina_layer *top, const struct lamina_image_info *image)
{
        struct json json = {};

        json_begin_object(&json, NULL);
        json_string(&json, "chain_id", lamina_layer_chain_id(top));
        json_string(&json, "image", image->digest);
        json_end_object(&json);
}

int made_image_finish(struct cli *cli, const lamina_layer *top, uint64_t image_id)
{
        struct lamina_image_info image = { .struct_size = sizeof(image) };

        if (lamina_image_stat_id(cli->store, image_id, &image) < 0)
                return fail_library();
        if (extra_tags_set(cli, image.digest) != 0)
                return EXIT_FAILURE;

        if (cli->json)
                made_image_write_json(top, &image);
        else
                print_line(lamina_layer_chain_id(top));
        return 0;
}
