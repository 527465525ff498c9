/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The index.json of an OCI layout. Its entries may be different images or the platforms of one, and only
 * their names and platforms tell which.
 */
#include <stdio.h>
#include <string.h>

#include "image/bounds.h"
#include "image/catalog.h"
#include "image/reference.h"

static const char *annotation(const json_t *entry, const char *key)
{
        const char *value = json_member_text(json_member(entry, "annotations"), key);

        return value && *value ? value : NULL;
}

/* containerd and Docker put only the part after the colon in the standard annotation. */
static const char *entry_name(const json_t *entry)
{
        const char *name = annotation(entry, ANNOTATION_NAME),
                   *full = annotation(entry, ANNOTATION_FULL_NAME);

        return !full || (name && reference_same(name, full)) ? name : full;
}

static bool is_wanted(const struct catalog *catalog, const json_t *entry)
{
        const char *name = entry_name(entry), *standard = annotation(entry, ANNOTATION_NAME);

        return !catalog->only || (name && reference_same(name, catalog->only)) ||
               (standard && strcmp(standard, catalog->only) == 0);
}

/* Adds an entry to the rivals for its name. Nameless entries of one platform are different images. */
static int group_entry(json_t *groups, json_t *entry, size_t position, json_t *nameless_platforms)
{
        const char *name = entry_name(entry);
        _cleanup_free_ char *key = NULL;
        struct platform platform;
        json_t *group;
        int r;

        platform_from_json(json_member(entry, "platform"), &platform);
        if (name) {
                r = asprintf(&key, "name %s", name);
        } else if (!platform_is_stated(&platform)) {
                r = asprintf(&key, "alone %zu", position);
        } else {
                json_int_t seen = sym_json_integer_value(
                        sym_json_object_get(nameless_platforms, PLATFORM_TEXT(&platform)));

                (void) json_put(nameless_platforms, PLATFORM_TEXT(&platform), sym_json_integer(seen + 1));
                r = asprintf(&key, "platform %lld", seen);
        }
        if (r < 0) {
                key = NULL;
                return error_oom();
        }

        group = sym_json_object_get(groups, key);
        if (!group) {
                group = sym_json_array();
                r = json_put(groups, key, group);
                if (r < 0)
                        return r;
        }
        return json_append(group, json_incref(entry));
}

static int read_group(struct catalog *catalog, const json_t *group)
{
        const char *name = entry_name(sym_json_array_get(group, 0));
        _cleanup_manifest_ struct manifest *image = NULL;
        int r;

        r = chooser_pick(&catalog->chooser, group, &image);
        if (r < 0)
                return catalog_skip(catalog, name ? error_prefix(r, "image \"%s\"", name) : r);

        r = catalog_add_tag(catalog, image, name);
        return r < 0 ? r : manifest_list_add(&catalog->images, &image);
}

int catalog_read_index(struct catalog *catalog, const json_t *index)
{
        _cleanup_json_ json_t *groups = sym_json_object(), *nameless_platforms = sym_json_object();
        const json_t *entries = json_member(index, "manifests");
        int r = 0;

        if (!groups || !nameless_platforms)
                return error_oom();
        if (sym_json_array_size(entries) > MANIFESTS_MAX)
                return error_set(-E2BIG, FILE_OCI_INDEX " lists more than the limit of %d manifests",
                                 MANIFESTS_MAX);

        for (size_t i = 0; i < sym_json_array_size(entries) && r >= 0; i++)
                if (is_wanted(catalog, sym_json_array_get(entries, i)))
                        r = group_entry(groups, sym_json_array_get(entries, i), i, nameless_platforms);

        for (void *group = sym_json_object_iter(groups); group && r >= 0;
             group = sym_json_object_iter_next(groups, group))
                r = read_group(catalog, sym_json_object_iter_value(group));
        return r;
}
