/* SPDX-License-Identifier: Apache-2.0 */
#include "job/config.h"

#include <dlfcn.h>
#include <jansson.h>

#include "output/message.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

#define JANSSON_FUNCTIONS(X)                                                                                 \
        X(json_loadb)                                                                                        \
        X(json_delete)                                                                                       \
        X(json_object_get)                                                                                   \
        X(json_array_get)                                                                                    \
        X(json_string_value)                                                                                 \
        X(json_string_length)                                                                                \
        X(json_object_iter) X(json_object_iter_next) X(json_object_iter_key) X(json_object_iter_value)

#define DECLARE(name) __typeof__(name) *name;
static struct {
        JANSSON_FUNCTIONS(DECLARE)
} jansson;

/* Only now, since linking it would slow the start of every other command. */
static int load_jansson(void)
{
        void *library = dlopen("libjansson.so.4", RTLD_NOW);

#define RESOLVE(name) &&(jansson.name = dlsym(library, #name))
        return library JANSSON_FUNCTIONS(RESOLVE) ? 0 : fail("cannot read an image's config: %s", dlerror());
}

/* Go's tools write null for what is not set, and read keys in any case. */
static const json_t *member(const json_t *object, const char *key)
{
        const json_t *value = jansson.json_object_get(object, key);

        for (void *each = jansson.json_object_iter((json_t *) object); each && !value;
             each = jansson.json_object_iter_next((json_t *) object, each))
                if (strcasecmp(jansson.json_object_iter_key(each), key) == 0)
                        value = jansson.json_object_iter_value(each);

        return json_is_null(value) ? NULL : value;
}

/* A config may have a NUL elsewhere, as in its history, but no program can be given one. */
static bool is_text(const json_t *value)
{
        return json_is_string(value) &&
               strlen(jansson.json_string_value(value)) == jansson.json_string_length(value);
}

static bool add_word(struct words *words, const json_t *value)
{
        if (!is_text(value))
                return false;
        *ARRAY_APPEND(words->items, words->n) = format_string("%s", jansson.json_string_value(value));
        return true;
}

/* Docker takes a lone string for a list of one. */
static bool read_words(const json_t *value, struct words *ret)
{
        const json_t *item;

        if (!json_is_array(value))
                return !value || add_word(ret, value);
        for (size_t i = 0; (item = jansson.json_array_get(value, i)); i++)
                if (!add_word(ret, item))
                        return false;
        return true;
}

/* Returns what is wrong, or NULL. */
static const char *read_settings(const json_t *settings, struct image_config *ret)
{
        const json_t *directory = member(settings, "WorkingDir");

        if (!read_words(member(settings, "Env"), &ret->environment))
                return "Env is not a list of strings without NULs";
        if (!read_words(member(settings, "Entrypoint"), &ret->entrypoint))
                return "Entrypoint is not a list of strings without NULs";
        if (!read_words(member(settings, "Cmd"), &ret->command))
                return "Cmd is not a list of strings without NULs";
        if (directory && !is_text(directory))
                return "WorkingDir is not a string without NULs";

        if (directory)
                ret->working_directory = format_string("%s", jansson.json_string_value(directory));
        return NULL;
}

int image_config_load(lamina_store *store, uint64_t image_id, const char *ref, struct image_config *ret)
{
        _cleanup_free_ char *text = NULL;
        const char *problem;
        json_error_t error;
        json_t *document;
        size_t size, skip;

        if (lamina_image_config(store, image_id, &text, &size) < 0)
                return fail_library();
        if (load_jansson() != 0)
                return EXIT_FAILURE;

        skip = strncmp(text, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) == 0 ? strlen(BYTE_ORDER_MARK) : 0;
        document = jansson.json_loadb(text + skip, size - skip, JSON_ALLOW_NUL | JSON_DECODE_INT_AS_REAL,
                                      &error);
        if (!document)
                return fail("cannot read the config of \"%s\": %s", ref, error.text);
        problem = read_settings(member(document, "config"), ret);
        jansson.json_delete(document);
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
}
