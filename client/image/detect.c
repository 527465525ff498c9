/* SPDX-License-Identifier: Apache-2.0 */
#include "image/detect.h"

#include <fnmatch.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "base/error.h"
#include "base/text.h"
#include "tar/path.h"

/* What may stand before the first file of an image. docs/images.md states these. */
#define LEADING_MAX 1000
#define STRAY_SIZE_MAX (UINT64_C(16) << 20)

#define HEX_LENGTH 64

static bool matches(const char *path, const char *const *patterns)
{
        for (; *patterns; patterns++)
                if (fnmatch(*patterns, path, 0) == 0)
                        return true;
        return false;
}

/* What follows a digest's hex at the start of `text`, or NULL. */
static const char *after_hex(const char *text)
{
        return text && strspn(text, "0123456789abcdef") == HEX_LENGTH ? text + HEX_LENGTH : NULL;
}

static bool is_image_file(const char *path)
{
        static const char *const endings[] = { ".json", ".tar",     ".tar.gz", "/layer.tar",
                                               "/json", "/VERSION", NULL };
        const char *rest = after_hex(path);

        return strcmp(path, FILE_OCI_LAYOUT) == 0 || after_hex(text_after(path, BLOB_DIRECTORY)) ||
               (rest && matches(rest, endings));
}

/*
 * A manifest may name any path, but tools stay with these. Layers hold such files too, so they prove
 * nothing.
 */
static bool may_be_image_file(const char *path, const struct tar_entry *entry)
{
        static const char *const patterns[] = { "*.json",      "*.tar",   "*.tar.*",      "*.tgz",
                                                "sha256:*",    "blobs/*", "repositories", "version",
                                                "signature-*", NULL };

        if (S_ISDIR(entry->mode))
                return !*path || after_hex(path) || strcmp(path, "blobs") == 0 || text_after(path, "blobs/");
        return matches(path, patterns) || after_hex(path);
}

static bool is_system_file(const char *path, const struct tar_entry *entry)
{
        static const char *const tops[] = { "bin",  "dev",  "etc",  "home", "lib", "opt",
                                            "proc", "root", "sbin", "usr",  "var" };
        const char *slash = strrchr(path, '/');

        for (size_t i = 0; i < ELEMENTSOF(tops); i++) {
                const char *rest = text_after(path, tops[i]);

                if (rest && strchr("/", *rest))
                        return true;
        }
        return S_ISCHR(entry->mode) || S_ISBLK(entry->mode) ||
               text_after(slash ? slash + 1 : path, WHITEOUT_PREFIX);
}

bool detect_add(struct detection *detection, const char *path, const struct tar_entry *entry)
{
        if (is_system_file(path, entry))
                return true;

        if (is_image_file(path)) {
                detection->image_files = true;
        } else if (!may_be_image_file(path, entry)) {
                detection->n_strays++;
                detection->stray_size += MIN(entry->size, STRAY_SIZE_MAX + 1);
        }

        if (detection->image_files)
                return false;
        return ++detection->n_leading > LEADING_MAX ||
               (!detection->can_seek && detection->stray_size > STRAY_SIZE_MAX);
}

/* Web applications and browser extensions have a manifest.json too. */
static int has_docker_manifest(struct bundle *bundle, bool alone)
{
        _cleanup_json_ json_t *manifest = NULL;
        const char *config;
        int r;

        if (!bundle_has_file(bundle, FILE_DOCKER_MANIFEST))
                return 0;

        r = bundle_read_json(bundle, FILE_DOCKER_MANIFEST, &manifest);
        if (r < 0)
                return r == -ECANCELED || r == -ENOMEM || r == -ELIBACC || r == -EMFILE || r == -ENFILE ? r
                                                                                                        : 0;

        if (bundle_is_dir_format(manifest)) {
                config = text_after(json_member_text(json_member(manifest, "config"), "digest") ?: "",
                                    DIGEST_PREFIX);
                return bundle_has_file(bundle, "version") || (config && bundle_has_file(bundle, config));
        }

        config = json_member_text(sym_json_array_get(manifest, 0), "Config");
        return config && (alone || bundle_has_file(bundle, config));
}

int detect_finish(const struct detection *detection, struct bundle *bundle)
{
        if (detection->image_files && detection->n_strays == 0)
                return 1;
        if (bundle_has_file(bundle, FILE_OCI_LAYOUT) && bundle_has_file(bundle, FILE_OCI_INDEX))
                return 1;
        return has_docker_manifest(bundle, detection->n_strays == 0 && bundle->n_members > 1);
}
