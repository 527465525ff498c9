/* SPDX-License-Identifier: Apache-2.0 */
#include "layer/image-config.h"

#include <stdio.h>
#include <time.h>

#include "base/error.h"
#include "base/json.h"
#include "base/text.h"

/* Keys of old Docker configs that describe the container that the parent was committed from. */
static const char *const stale_keys[] = { "container", "container_config", "id", "parent", "Size" };

static const char *host_architecture(void)
{
#if defined(__x86_64__)
        return "amd64";
#elif defined(__i386__)
        return "386";
#elif defined(__aarch64__)
        return "arm64";
#elif defined(__arm__)
        return "arm";
#elif defined(__powerpc64__)
        return "ppc64le";
#elif defined(__s390x__)
        return "s390x";
#elif defined(__riscv)
        return "riscv64";
#elif defined(__loongarch__)
        return "loong64";
#else
        return "unknown";
#endif
}

static int config_minimal(json_t **ret)
{
        int r = json_library_load();

        if (r < 0)
                return r;

        *ret = sym_json_pack("{ss ss s{}}", "architecture", host_architecture(), "os", "linux", "config");
        return *ret ? 0 : error_oom();
}

static int put_rootfs(json_t *config, const struct config_change *change)
{
        _cleanup_json_ json_t *diff_ids = sym_json_array();
        int r = diff_ids ? 0 : error_oom();

        for (size_t i = 0; r >= 0 && i < change->n_layers; i++)
                r = json_append(diff_ids, sym_json_string(DIGEST_TEXT(&change->diff_ids[i])));
        return r < 0 ? r
                     : json_put(config, "rootfs",
                                sym_json_pack("{ss sO}", "type", "layers", "diff_ids", diff_ids));
}

/* Tools refuse an image unless exactly one line for each layer lacks "empty_layer". */
static int put_history(json_t *config, const struct config_change *change, const char *created,
                       const char *created_by)
{
        const json_t *old = json_member(config, "history");
        _cleanup_json_ json_t *history = sym_json_array();
        size_t layers_left = change->n_layers - 1;
        int r = history ? 0 : error_oom();

        for (size_t i = 0; r >= 0 && i < sym_json_array_size(old); i++) {
                json_t *line = sym_json_array_get(old, i);

                if (!json_is_object(line))
                        continue;

                r = json_append(history, json_incref(line));
                if (r < 0 || json_is_true(json_member(line, "empty_layer")))
                        continue;

                if (layers_left > 0)
                        layers_left--;
                else
                        r = json_put(line, "empty_layer", sym_json_true());
        }
        for (; r >= 0 && layers_left > 0; layers_left--)
                r = json_append(history, sym_json_pack("{ss*}", "created", created));

        if (r >= 0)
                r = json_append(history, sym_json_pack("{ss* ss ss*}", "created", created, "created_by",
                                                       created_by, "comment", change->comment));
        return r < 0 ? r : json_put(config, "history", TAKE_PTR(history));
}

static int read_parent(const char *text, size_t size, json_t **ret)
{
        _cleanup_json_ json_t *config = NULL;
        int r;

        r = text ? json_parse(text, size, &config) : config_minimal(&config);
        if (r >= 0 && !json_is_object(config))
                r = error_set(-EBADMSG, "it is not a JSON object");
        if (r < 0)
                return error_prefix(r, "the config of its image");

        for (size_t i = 0; i < ELEMENTSOF(stale_keys); i++)
                (void) sym_json_object_del(config, stale_keys[i]);

        *ret = TAKE_PTR(config);
        return 0;
}

int config_extend(const char *parent, size_t parent_size, const struct config_change *change, char **ret,
                  size_t *ret_size)
{
        _cleanup_json_ json_t *config = NULL;
        const time_t time = change->time;
        char created[32];
        struct tm tm;
        int r;

        r = read_parent(parent, parent_size, &config);
        if (r < 0)
                return r;

        if (!gmtime_r(&time, &tm) || strftime(created, sizeof(created), "%FT%TZ", &tm) == 0)
                return error_set(-EINVAL, "the time is out of range");

        r = json_put(config, "created", sym_json_string(created));
        if (r >= 0)
                r = put_rootfs(config, change);
        if (r >= 0)
                r = put_history(config, change, created, "lamina commit");
        return r < 0 ? r : json_format(config, ret, ret_size);
}

/* Without Jansson, which importing a plain tar has no other need to load. */
static int format_minimal(const struct config_change *change, char **ret, size_t *ret_size)
{
        FILE *stream = open_memstream(ret, ret_size);

        if (!stream)
                return error_oom();

        (void) fprintf(stream, "{\"architecture\":\"%s\",\"os\":\"linux\",\"config\":{},",
                       host_architecture());
        (void) fputs("\"rootfs\":{\"type\":\"layers\",\"diff_ids\":[", stream);
        for (size_t i = 0; i < change->n_layers; i++)
                (void) fprintf(stream, "%s\"%s\"", i > 0 ? "," : "", DIGEST_TEXT(&change->diff_ids[i]));
        (void) fputs("]}}", stream);
        return fclose(stream) != 0 ? error_oom() : 0;
}

int config_for_layer(const lamina_store *store, slot_id top, struct bytes base, char **ret, size_t *ret_size)
{
        _cleanup_free_ struct digest *room = calloc(LAMINA_DEPTH_MAX + 1, sizeof(*room));
        _cleanup_json_ json_t *config = NULL;
        struct config_change change = { 0 };
        struct entry layer;
        int r;

        if (!room)
                return error_oom();

        for (slot_id id = top; id != 0; id = layer.record.parent) {
                if (change.n_layers > LAMINA_DEPTH_MAX || entry_peek(store, id, &layer) < 0 ||
                    !layer.record.diff_id)
                        return error_set(-EBADMSG, "a layer below it is damaged");
                room[LAMINA_DEPTH_MAX - change.n_layers++] = *layer.record.diff_id;
        }

        change.diff_ids = room + LAMINA_DEPTH_MAX + 1 - change.n_layers;
        if (!base.data)
                return format_minimal(&change, ret, ret_size);

        r = read_parent(base.data, base.size, &config) ?: put_rootfs(config, &change);
        if (r >= 0 && sym_json_array_size(json_member(config, "history")) > 0)
                r = put_history(config, &change, json_member_text(config, "created"), "lamina import");
        return r < 0 ? r : json_format(config, ret, ret_size);
}

char *config_platform(struct bytes config, char buffer[static LAMINA_PLATFORM_SIZE])
{
        _cleanup_json_ json_t *parsed = NULL;
        const char *os, *architecture, *variant;
        char text[LAMINA_PLATFORM_SIZE];
        KEEP_ERROR();

        buffer[0] = '\0';
        if (json_parse(config.data, config.size, &parsed) < 0)
                return buffer;

        os = json_member_text(parsed, "os") ?: "";
        architecture = json_member_text(parsed, "architecture") ?: "";
        variant = json_member_text(parsed, "variant") ?: "";
        if (*architecture) {
                (void) snprintf(text, sizeof(text), "%s/%s%s%s", *os ? os : "linux", architecture,
                                *variant ? "/" : "", variant);
                utf8_escape(buffer, LAMINA_PLATFORM_SIZE, text);
        }
        return buffer;
}
