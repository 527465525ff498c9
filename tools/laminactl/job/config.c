/* SPDX-License-Identifier: Apache-2.0 */
#include "job/config.h"

#include "common/jansson-library.h"
#include "output/message.h"

/* A config may have a NUL elsewhere, as in its history, but no program can be given one. */
static bool add_word(struct words *words, const json_t *value)
{
        if (!json_text(value))
                return false;
        *ARRAY_APPEND(words->items, words->n) = format_string("%s", json_text(value));
        return true;
}

/* Docker takes a lone string for a list of one. */
static bool read_words(const json_t *value, struct words *ret)
{
        const json_t *item;

        if (!json_is_array(value))
                return !value || add_word(ret, value);
        for (size_t i = 0; (item = sym_json_array_get(value, i)); i++)
                if (!add_word(ret, item))
                        return false;
        return true;
}

/* Returns what is wrong, or NULL. */
static const char *read_settings(const json_t *settings, struct image_config *ret)
{
        const json_t *directory = json_member(settings, "WorkingDir"), *user = json_member(settings, "User");

        if (!read_words(json_member(settings, "Env"), &ret->environment))
                return "Env is not a list of strings without NULs";
        if (!read_words(json_member(settings, "Entrypoint"), &ret->entrypoint))
                return "Entrypoint is not a list of strings without NULs";
        if (!read_words(json_member(settings, "Cmd"), &ret->command))
                return "Cmd is not a list of strings without NULs";
        if (directory && !json_text(directory))
                return "WorkingDir is not a string without NULs";
        if (user && !json_text(user))
                return "User is not a string without NULs";

        if (user)
                ret->user = format_string("%s", json_text(user));
        if (directory)
                ret->working_directory = format_string("%s", json_text(directory));
        return NULL;
}

int image_config_parse(const char *text, size_t size, const char *ref, struct image_config *ret)
{
        _cleanup_json_ json_t *document = NULL;
        char why[LAZY_ERROR_SIZE];
        const char *problem;
        json_error_t error;

        if (lazy_load(&jansson_library, why) < 0)
                return fail("cannot read an image's config: %s", why);

        document = json_load_text(text, size, JSON_DECODE_INT_AS_REAL, &error);
        if (!document)
                return fail("cannot read the config of \"%s\": %s", ref, error.text);
        problem = read_settings(json_member(document, "config"), ret);
        return problem ? fail("cannot read the config of \"%s\": %s", ref, problem) : 0;
}

static void words_free(struct words *words)
{
        for (size_t i = 0; i < words->n; i++)
                free(words->items[i]);
        free(words->items);
}

void image_config_free(struct image_config *config)
{
        words_free(&config->environment);
        words_free(&config->entrypoint);
        words_free(&config->command);
        free(config->working_directory);
        free(config->user);
}
