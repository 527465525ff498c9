/* SPDX-License-Identifier: Apache-2.0 */
#include "images/tags.h"

static const char *tag_problem(const char *tag)
{
        _cleanup_free_ char *escaped = text_escaped(tag);

        if (!*tag || strlen(tag) > LAMINA_NAME_MAX)
                return *tag ? "is too long" : "is empty";
        if (strncmp(tag, "sha256:", strlen("sha256:")) == 0)
                return "begins with sha256:";
        return streq(tag, escaped) ? NULL : "has control characters, or is not UTF-8";
}

static int check_tag_names(const struct cli *cli)
{
        const char *tag;

        for (size_t cursor = 0; (tag = option_next(cli, "tag", &cursor));) {
                const char *problem = tag_problem(tag);

                if (problem)
                        return fail_usage(cli, "invalid --tag \"%s\": the tag %s", tag, problem);
        }
        return 0;
}

static bool ends_with_digest(const char *tag)
{
        const char *at = strrchr(tag, '@');
        int end = 0;

        if (at)
                (void) sscanf(at, "@sha256:%*[0123456789abcdef]%n", &end);
        return end == LAMINA_DIGEST_SIZE && at[end] == '\0';
}

int option_check_commit_tag(const struct cli *cli)
{
        const char *tag = option_value(cli, "commit"), *problem;

        if (!tag)
                return 0;

        problem = ends_with_digest(tag) ? "has a manifest's digest, which a new image cannot have"
                                        : tag_problem(tag);
        return problem ? fail_usage(cli, "invalid --commit \"%s\": the tag %s", tag, problem) : 0;
}

int option_check_tags_are_no_layers(const struct cli *cli, const char *name)
{
        struct lamina_info info = { .struct_size = sizeof(info) };
        const char *tag;

        for (size_t cursor = 0; (tag = option_next(cli, name, &cursor));)
                if (lamina_stat(cli->store, tag, &info) >= 0 && streq(info.name, tag))
                        return fail("cannot use \"%s\" as a tag: a layer has that name", tag);
        return 0;
}

const char *extra_tags_next(const struct cli *cli, size_t *cursor)
{
        const char *tag, *later;

        while ((tag = option_next(cli, "tag", cursor))) {
                size_t ahead = *cursor;

                while ((later = option_next(cli, "tag", &ahead)) && !streq(later, tag))
                        continue;
                if (!later && !streq(tag, option_value(cli, "tag")))
                        return tag;
        }
        return NULL;
}

int extra_tags_check(struct cli *cli)
{
        if (!extra_tags_next(cli, &(size_t){ 0 }))
                return 0;
        return check_tag_names(cli) ?: cli_open_store(cli) ?: option_check_tags_are_no_layers(cli, "tag");
}

/* lamina.keep belongs to each tag that it was given with. */
static int pass_on_keep(const struct cli *cli, const char *image, const char *tag)
{
        const char *keyspace = option_value(cli, "keyspace");
        const char *ref = keyspace && *keyspace ? image : tag; /* there, a ref cannot be a tag */
        const char *label;

        if (!option_by_name(cli->command, "label", strlen("label")))
                return 0;

        for (size_t cursor = 0; (label = option_next(cli, "label", &cursor));) {
                _cleanup_(labels_free) struct labels one = {};

                labels_add(&one, label, "");
                if (streq(one.items->key, "lamina.keep") &&
                    lamina_set_labels_ref(cli->store, ref, one.items, 1, 0) < 0)
                        return -1;
        }
        return 0;
}

int extra_tags_set(const struct cli *cli, const char *image)
{
        const char *tag;

        for (size_t cursor = 0; (tag = extra_tags_next(cli, &cursor));)
                if (lamina_tag(cli->store, image, tag) < 0 || pass_on_keep(cli, image, tag) < 0)
                        return fail_library();
        return 0;
}
