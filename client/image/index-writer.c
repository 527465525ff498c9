/* SPDX-License-Identifier: Apache-2.0 */
#include "image/index-writer.h"

#include <string.h>

#include "base/error.h"
#include "image/choose-platform.h"

/* What an index repeats of a config. */
static const char *const platform_keys[] = { "architecture", "os", "os.version", "os.features", "variant" };

static int read_platform(const struct manifest *image, json_t **ret)
{
        _cleanup_json_ json_t *config = NULL, *platform = sym_json_pack("{ss}", "os", "linux");
        int r = platform ? json_parse(image->config, image->config_size, &config) : error_oom();

        for (size_t i = 0; i < ELEMENTSOF(platform_keys) && r >= 0; i++) {
                json_t *value = json_member(config, platform_keys[i]);

                if (json_is_array(value) || sym_json_string_length(value) > 0)
                        r = json_put(platform, platform_keys[i], json_incref(value));
        }
        if (r >= 0)
                *ret = TAKE_PTR(platform);
        return r;
}

static int check_pair(const json_t *a, const json_t *b, size_t first, size_t second)
{
        struct platform x, y;

        platform_from_json(a, &x);
        platform_from_json(b, &y);
        if (strcmp(PLATFORM_TEXT(&x), PLATFORM_TEXT(&y)) == 0 &&
            strcmp(json_member_text(a, "os.version") ?: "", json_member_text(b, "os.version") ?: "") == 0)
                return error_set(-EINVAL, "images %zu and %zu are both for %s", first + 1, second + 1,
                                 PLATFORM_TEXT(&x));
        return 0;
}

int index_check(const struct index_member *members, size_t n)
{
        _cleanup_json_ json_t *platforms = sym_json_array();
        int r = 0;

        for (size_t i = 0; i < n && r >= 0; i++) {
                json_t *platform = NULL;

                r = read_platform(members[i].image, &platform) ?: json_append(platforms, platform);
                if (r >= 0 && !json_member_text(platform, "architecture"))
                        r = error_set(-EINVAL, "the config of image %zu names no architecture", i + 1);
                for (size_t j = 0; j < i && r >= 0; j++)
                        r = check_pair(sym_json_array_get(platforms, j), platform, j, i);
        }
        return r;
}

const struct document *index_original(const struct index_member *members, size_t n)
{
        const struct document *first = &members[0].image->index;

        for (size_t i = 0; i < n; i++)
                if (!members[i].image->index.text ||
                    !digest_equal(&members[i].image->index.blob.digest, &first->blob.digest))
                        return NULL;
        return first;
}

static bool describes(const json_t *descriptor, const struct document *manifest)
{
        return strcmp(json_member_text(descriptor, "digest") ?: "", DIGEST_TEXT(&manifest->blob.digest)) == 0;
}

static json_t *find_descriptor(const json_t *index, const struct document *manifest)
{
        const json_t *descriptors = json_member(index, "manifests");

        for (size_t i = 0; i < sym_json_array_size(descriptors); i++)
                if (describes(sym_json_array_get(descriptors, i), manifest))
                        return sym_json_array_get(descriptors, i);
        return NULL;
}

int index_matches(const json_t *index, const struct index_member *members, size_t n, json_t **ret_others)
{
        const json_t *descriptors = json_member(index, "manifests");
        _cleanup_json_ json_t *others = sym_json_array();

        for (size_t i = 0; i < n; i++)
                if (!find_descriptor(index, &members[i].manifest))
                        return 0;

        for (size_t i = 0; i < sym_json_array_size(descriptors); i++) {
                json_t *descriptor = sym_json_array_get(descriptors, i);
                size_t member = 0;

                while (member < n && !describes(descriptor, &members[member].manifest))
                        member++;
                if (member < n)
                        continue;
                if (descriptor_may_lead_to_image(descriptor))
                        return 0;
                if (json_append(others, json_incref(descriptor)) < 0)
                        return -ENOMEM;
        }

        *ret_others = TAKE_PTR(others);
        return 1;
}

const char *index_media_type(const json_t *index)
{
        return strcmp(json_member_text(index, "mediaType") ?: "", MEDIA_DOCKER_INDEX) == 0
                       ? MEDIA_DOCKER_INDEX
                       : MEDIA_OCI_INDEX;
}

static int copy_member(json_t *to, const json_t *from, const char *key)
{
        json_t *value = json_member(from, key);

        return value ? json_put(to, key, json_incref(value)) : 0;
}

static int add_member(json_t *list, const struct index_member *member, const json_t *original,
                      enum dialect dialect)
{
        json_t *descriptor = blob_to_descriptor(&member->manifest.blob, member->manifest.media_type);
        const json_t *old = find_descriptor(original, &member->image->original);
        json_t *platform = NULL;
        int r;

        /* An index may know a variant that the config leaves out. */
        r = json_append(list, descriptor);
        if (r >= 0 && json_member(old, "platform"))
                r = copy_member(descriptor, old, "platform");
        else if (r >= 0)
                r = read_platform(member->image, &platform) ?: json_put(descriptor, "platform", platform);
        return r < 0 || dialect == DIALECT_DOCKER ? r : copy_member(descriptor, old, "annotations");
}

int index_write(const struct index_member *members, size_t n, const json_t *original, enum dialect dialect,
                struct document *ret)
{
        const char *type = dialect == DIALECT_DOCKER ? MEDIA_DOCKER_INDEX : MEDIA_OCI_INDEX;
        _cleanup_json_ json_t *index =
                sym_json_pack("{si ss s[]}", "schemaVersion", 2, "mediaType", type, "manifests");
        int r = index ? 0 : error_oom();

        for (size_t i = 0; i < n && r >= 0; i++)
                r = add_member(json_member(index, "manifests"), &members[i], original, dialect);
        if (r >= 0 && dialect == DIALECT_OCI)
                r = copy_member(index, original, "annotations");
        return r < 0 ? r : document_from_json(ret, index, type);
}
