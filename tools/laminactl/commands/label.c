/* SPDX-License-Identifier: Apache-2.0 */
#include "layers/details.h"

static int print_labels(struct cli *cli)
{
        _cleanup_free_ struct lamina_label *labels = NULL;
        struct json json = {};
        size_t n;

        if (lamina_get_labels_ref(cli->store, cli->arguments[0], &labels, &n) < 0)
                return fail_library();

        if (cli->json) {
                labels_write_json(&json, NULL, labels, n);
                return 0;
        }
        for (size_t i = 0; i < n; i++) {
                text_print(stdout, labels[i].key);
                putchar('=');
                print_line(labels[i].value);
        }
        return 0;
}

static int run(struct cli *cli)
{
        uint64_t flags = option_given(cli, "replace") ? LAMINA_LABELS_REPLACE : 0;
        _cleanup_(labels_free) struct labels changes = {};
        const char *key;

        for (size_t cursor = 0; (key = option_next(cli, "delete", &cursor));) {
                if (strchr(key, '='))
                        return fail_usage(cli, "invalid --delete \"%s\": expected a key alone", key);
                labels_add(&changes, key, NULL);
        }
        for (size_t i = 1; i < cli->n_arguments; i++) {
                const size_t n_before = changes.n;

                labels_add(&changes, cli->arguments[i], "");
                if (changes.n == n_before)
                        warn("\"%s\" overrides another change to that label", cli->arguments[i]);
        }

        if ((changes.n == 0 && flags == 0 ? cli_open_store_to_look(cli) : cli_open_store(cli)) != 0)
                return EXIT_FAILURE;
        if (changes.n == 0 && flags == 0)
                return print_labels(cli);

        if (lamina_set_labels_ref(cli->store, cli->arguments[0], changes.items, changes.n, flags) < 0)
                return fail_library();
        return cli->json ? print_labels(cli) : 0;
}

static const struct cli_option options[] = {
        { "delete", 'd', "KEY", "Delete a label; may be repeated" },
        { "replace", 0, NULL, "Delete all labels that are not given" },
        {},
};

static const struct example examples[] = {
        { "Set one label and delete another", "laminactl label web-1 owner=shop --delete trial" },
        { "Keep an image from being pruned", "laminactl label debian lamina.keep" },
        {},
};

static const struct command command = {
        .name = "label",
        .topic = TOPIC_LAYERS,
        .arguments = "REF [KEY=VALUE...]",
        .summary = "Show or change the labels of a layer or an image",
        .description =
                "All changes are made in one step. With none, the labels are printed. A tag stands for its "
                "image, and also shows and deletes the labels of that image's top layer; to label that layer, "
                "give the ChainID.\n"
                "lamina.keep keeps what you named from being pruned. Given to a tag, it goes along when the "
                "tag moves to another image. Given to a digest, it stays with that image.",
        .min_arguments = 1,
        .max_arguments = ARGUMENTS_ANY,
        .options = { options },
        .examples = examples,
        .run = run,
};
REGISTER_COMMAND(command)
