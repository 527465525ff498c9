/* SPDX-License-Identifier: Apache-2.0 */
#include "images/transfer.h"

#include "images/tags.h"

#define JOBS_MAX 32
#define RETRIES_MAX 1000

const struct cli_option arrival_options[] = {
        { "tag", 't', "NAME", "Tag the result; may be repeated" },
        { "label", 'l', "KEY=VALUE", "Label the result; may be repeated" },
        { "platform", 0, "OS/ARCH[/VARIANT]", "Choose this platform, and not this machine's" },
        { "no-sync", 0, NULL, "Do not flush; after a crash the layers are verified before use" },
        { "max-size", 0, "BYTES", "Refuse an image whose files come to more; 0 for no limit" },
        { "squash-owners", 0, NULL, "Give to root the files whose owners cannot be mapped" },
        { "jobs", 'j', "N", "Work on this many layers at once (4)" },
        {},
};

const struct cli_option registry_options[] = {
        REGISTRY_OPTIONS('u'),
        {},
};

int option_jobs(const struct cli *cli, uint64_t *ret)
{
        return option_number(cli, "jobs", 1, JOBS_MAX, ret);
}

int arrival_read_options(struct arrival *arrival)
{
        struct cli *cli = arrival->cli;

        if (option_labels(cli, "label", &arrival->labels) != 0 ||
            option_size(cli, "max-size", &arrival->max_size) != 0)
                return EXIT_USAGE;
        return option_jobs(cli, &arrival->jobs) ?: extra_tags_check(cli);
}

void arrival_done(struct arrival *arrival)
{
        labels_free(&arrival->labels);
}

void arrival_print(void *userdata, const struct lamina_loaded *loaded)
{
        struct arrival *arrival = userdata;
        struct json json = { .one_line = true };
        const char *extra;

        progress_clear();
        arrival->status = extra_tags_set(arrival->cli, loaded->digest);
        if (arrival->status != 0)
                return;
        if (!arrival->cli->json) {
                if (arrival->is_pull)
                        progress_sum_up(loaded->downloaded_bytes, loaded->spared_bytes);
                puts(*loaded->chain_id ? loaded->chain_id : loaded->digest);
                return;
        }

        json_begin_object(&json, NULL);
        json_optional(&json, "chain_id", loaded->chain_id);
        json_optional(&json, "digest", loaded->digest);
        json_optional(&json, "manifest", loaded->manifest_digest);
        json_optional(&json, "index", loaded->index_digest);
        json_optional(&json, "platform", loaded->platform);
        json_begin_array(&json, "tags");
        for (const char *const *tag = loaded->tags; *tag; tag++)
                json_string(&json, NULL, *tag);
        for (size_t cursor = 0; (extra = extra_tags_next(arrival->cli, &cursor));)
                json_string(&json, NULL, extra);
        json_end_array(&json);
        if (arrival->is_pull) {
                json_number(&json, "downloaded_bytes", loaded->downloaded_bytes);
                json_number(&json, "spared_bytes", loaded->spared_bytes);
        }
        json_end_object(&json);
}

static int read_password(const struct cli *cli, char **ret)
{
        size_t room = 0;
        ssize_t length;

        if (isatty(STDIN_FILENO))
                return fail_usage(cli,
                                  "standard input is a terminal, which would show the password (pipe it in)");

        length = getdelim(ret, &room, '\0', stdin);
        while (length > 0 && strchr("\r\n", (*ret)[length - 1]))
                (*ret)[--length] = '\0';
        return length > 0 ? 0 : fail("standard input holds no password");
}

int registry_access_read(const struct cli *cli, struct registry_access *access)
{
        const char *username = option_value(cli, "username");
        uint64_t retries = 0;
        int r;

        if (!username != !option_given(cli, "password-stdin"))
                return fail_usage(cli, "--username and --password-stdin go together");

        r = option_number(cli, "retries", 0, RETRIES_MAX, &retries);
        if (r == 0 && username)
                r = read_password(cli, &access->password);
        if (r != 0)
                return r;

        access->options = (struct lamina_registry_options){
                .struct_size = sizeof(access->options),
                .flags = option_given(cli, "plain-http") ? LAMINA_REGISTRY_PLAIN_HTTP : 0,
                .username = username,
                .password = access->password,
                .auth_file = option_value(cli, "auth-file"),
                .ca_file = option_value(cli, "ca-file"),
                .attempts = option_given(cli, "retries") ? retries + 1 : 0,
                .timeout_usec = cli->store_options.timeout_usec,
        };
        return 0;
}

int registry_access_read_for_pull(const struct cli *cli, struct registry_access *access)
{
        size_t cursor = 0, n = 0;
        int r = registry_access_read(cli, access);

        access->mirrors = allocate(cli->n_given + 1, sizeof(*access->mirrors));
        while ((access->mirrors[n] = option_next(cli, "mirror", &cursor)))
                n++;
        access->options.mirrors = n > 0 ? access->mirrors : NULL;
        return r;
}

void registry_access_done(struct registry_access *access)
{
        if (access->options.password)
                explicit_bzero(access->password, strlen(access->password));
        free(access->password);
        free((void *) access->mirrors);
}
