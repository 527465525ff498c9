/* SPDX-License-Identifier: Apache-2.0 */
#include "change/config.h"

#include <time.h>

#include "base/error.h"
#include "base/json.h"
#include "layer/image.h"

/* Keys of old Docker configs that describe the container that the parent was committed from. */
static const char *const stale_keys[] = { "container", "container_config", "id", "parent", "Size" };

static int config_minimal(json_t **ret)
{
        int r = json_library_load();

        if (r < 0)
                return r;

        *ret = sym_json_pack("{ss ss s{}}", "architecture", image_architecture(), "os", "linux", "config");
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
static int put_history(json_t *config, const struct config_change *change, const char *created)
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
                r = json_append(history, sym_json_pack("{ss}", "created", created));

        if (r >= 0)
                r = json_append(history, sym_json_pack("{ss ss ss*}", "created", created, "created_by",
                                                       "lamina commit", "comment", change->comment));
        return r < 0 ? r : json_put(config, "history", TAKE_PTR(history));
}

int config_extend(const char *parent, size_t parent_size, const struct config_change *change, char **ret,
                  size_t *ret_size)
{
        _cleanup_json_ json_t *config = NULL;
        const time_t time = change->time;
        char created[32];
        struct tm tm;
        int r;

        r = parent ? json_parse(parent, parent_size, &config) : config_minimal(&config);
        if (r >= 0 && !json_is_object(config))
                r = error_set(-EBADMSG, "it is not a JSON object");
        if (r < 0)
                return error_prefix(r, "the config of its image");

        if (!gmtime_r(&time, &tm) || strftime(created, sizeof(created), "%FT%TZ", &tm) == 0)
                return error_set(-EINVAL, "the time is out of range");

        for (size_t i = 0; i < ELEMENTSOF(stale_keys); i++)
                (void) sym_json_object_del(config, stale_keys[i]);

        r = json_put(config, "created", sym_json_string(created));
        if (r >= 0)
                r = put_rootfs(config, change);
        if (r >= 0)
                r = put_history(config, change, created);
        return r < 0 ? r : json_format(config, ret, ret_size);
}
