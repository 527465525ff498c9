/* SPDX-License-Identifier: Apache-2.0 */
#include "image/bundle.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <search.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/error.h"
#include "base/io.h"
#include "image/bounds.h"
#include "image/spool.h"
#include "tar/path.h"

#define FLAT_MANIFEST_SUFFIX ".manifest.json"

struct member {
        const char *path;
        const char *link; /* NULL unless it is a symlink */
        bool sparse;
        uint64_t offset, size;
        char names[];
};

struct member_reader {
        struct blob_reader reader;
        struct slice slice;
        int own_fd;
};

static int member_compare(const void *a, const void *b)
{
        return strcmp(((const struct member *) a)->path, ((const struct member *) b)->path);
}

static const struct member *member_find(const struct bundle *bundle, const char *path)
{
        struct member *const *found =
                tfind(&(struct member){ .path = path }, &bundle->members, member_compare);

        return found ? *found : NULL;
}

static int member_insert(struct bundle *bundle, const char *path, const struct member *model)
{
        size_t names_size = strlen(path) + (model->link ? strlen(model->link) : 0) + 2;
        struct member *member, **slot;
        char *end;

        bundle->names_size += names_size;
        if (++bundle->n_members > MEMBERS_MAX || bundle->names_size > MEMBER_NAMES_MAX)
                return error_set(-E2BIG,
                                 "the image archive has more than the limit of %d files, or %d MiB of names",
                                 MEMBERS_MAX, MEMBER_NAMES_MAX >> 20);

        member = malloc(sizeof(*member) + names_size);
        if (!member)
                return error_oom();

        *member = *model;
        member->path = member->names;
        end = stpcpy(member->names, path) + 1;
        if (model->link) {
                member->link = end;
                (void) stpcpy(end, model->link);
        }

        slot = tsearch(member, &bundle->members, member_compare);
        if (!slot) {
                free(member);
                return error_oom();
        }
        if (*slot != member)
                free(*slot);
        *slot = member;
        return 0;
}

int bundle_add(struct bundle *bundle, const char *path, const struct tar_entry *entry, uint64_t offset)
{
        const struct member plain = {
                .link = entry->link, .sparse = entry->sparse, .offset = offset, .size = entry->size
        };
        const struct member *target;
        char clean[PATH_MAX];

        if (!entry->hardlink)
                return S_ISREG(entry->mode) || S_ISLNK(entry->mode) ? member_insert(bundle, path, &plain) : 0;

        target = path_clean(entry->link, clean) < 0 ? NULL : member_find(bundle, clean);
        return target ? member_insert(bundle, path, target) : 0;
}

static int clean_path(const char *path, char clean[static PATH_MAX])
{
        return path_clean(path, clean) < 0
                       ? error_set(-EBADMSG, "its path leads out of the archive, or is too long")
                       : 0;
}

/* Finds the member that is the path, or the symlink that the path goes through. */
static const struct member *member_walk(const struct bundle *bundle, char *path)
{
        for (char *slash = strchr(path, '/'); slash; slash = strchr(slash + 1, '/')) {
                const struct member *member;

                *slash = '\0';
                member = member_find(bundle, path);
                *slash = '/';
                if (member && member->link)
                        return member;
        }
        return member_find(bundle, path);
}

/* `docker save` and skopeo link the layers that they would otherwise store twice. */
static int open_in_tar(const struct bundle *bundle, char path[static PATH_MAX], struct member_reader *reader)
{
        for (unsigned n = 0; n <= MEMBER_LINKS_MAX; n++) {
                const struct member *member = member_walk(bundle, path);
                char joined[3 * PATH_MAX];
                int r;

                if (!member)
                        return error_set(-ENOENT, "the archive does not hold it");
                if (member->sparse)
                        return error_set(-EOPNOTSUPP,
                                         "it is stored as a sparse file (pack the image without --sparse)");
                if (!member->link) {
                        slice_init(&reader->slice, bundle->fd, member->offset, member->size);
                        return 0;
                }

                (void) snprintf(joined, sizeof(joined), "%s/../%s%s",
                                member->link[0] == '/' ? "" : member->path, member->link,
                                path + strlen(member->path));
                r = clean_path(joined, path);
                if (r < 0)
                        return r;
        }
        return error_set(-ELOOP, "its path goes through a loop of symlinks");
}

static int open_in_directory(const struct bundle *bundle, const char *path, struct member_reader *reader)
{
        uint64_t resolve = RESOLVE_NO_MAGICLINKS | (bundle->follow_links ? 0 : RESOLVE_BENEATH);
        _cleanup_close_ int fd =
                open_resolved(bundle->fd, path, O_RDONLY | O_NONBLOCK | O_NOCTTY, 0, resolve);
        struct stat status;

        if (fd == -ENOENT || fd == -ENOTDIR)
                return error_set(-ENOENT, "the directory does not hold it");
        if (fd == -EXDEV)
                return error_set(-EXDEV, "a symlink leads out of the directory");
        if (fd < 0 || fstat(fd, &status) < 0)
                return error_errno(fd < 0 ? fd : -errno, "cannot open it");
        if (!S_ISREG(status.st_mode))
                return error_set(-EBADMSG, "it is not a regular file");

        slice_init(&reader->slice, fd, 0, status.st_size);
        reader->own_fd = TAKE_FD(fd);
        return 0;
}

static ssize_t member_read(struct source *source, void *buffer, size_t size)
{
        struct source *slice = &((struct member_reader *) source)->slice.source;

        return slice->read(slice, buffer, size);
}

static void member_reader_free(struct blob_reader *reader)
{
        closep(&((struct member_reader *) reader)->own_fd);
        free(reader);
}

static const char *path_of(const struct bundle *bundle, const struct blob *blob,
                           char buffer[static BLOB_PATH_SIZE + sizeof(FLAT_MANIFEST_SUFFIX)])
{
        if (blob->path)
                return blob->path;

        blob_path_format(&blob->digest, buffer);
        if (bundle->is_flat && blob->kind == BLOB_MANIFEST)
                (void) stpcpy(strchr(buffer, '\0'), FLAT_MANIFEST_SUFFIX);
        return bundle->is_flat ? buffer + strlen(BLOB_DIRECTORY) : buffer;
}

static int bundle_open(struct origin *origin, const struct blob *blob, struct blob_reader **ret)
{
        const struct bundle *bundle = (struct bundle *) origin;
        _cleanup_free_ struct member_reader *reader = calloc(1, sizeof(*reader));
        char path[PATH_MAX], by_digest[BLOB_PATH_SIZE + sizeof(FLAT_MANIFEST_SUFFIX)];
        int r;

        if (!reader)
                return error_oom();
        reader->own_fd = -EBADF;

        r = clean_path(path_of(bundle, blob, by_digest), path);
        if (r >= 0)
                r = bundle->is_directory ? open_in_directory(bundle, path, reader)
                                         : open_in_tar(bundle, path, reader);
        if (r < 0)
                return r;

        reader->reader = (struct blob_reader){
                .source.read = member_read,
                .size = reader->slice.end - reader->slice.offset,
                .free = member_reader_free,
        };
        *ret = &TAKE_PTR(reader)->reader;
        return 0;
}

/* A file that cannot be opened for another reason counts as there, so that reading it reports the reason. */
static bool bundle_has(struct origin *origin, const struct blob *blob)
{
        _cleanup_(blob_reader_freep) struct blob_reader *reader = NULL;

        return bundle_open(origin, blob, &reader) != -ENOENT;
}

bool bundle_has_file(struct bundle *bundle, const char *path)
{
        return bundle_has(&bundle->origin, &(struct blob){ .path = path });
}

int bundle_read_json(struct bundle *bundle, const char *path, json_t **ret)
{
        const struct blob blob = { .kind = BLOB_MANIFEST, .size = BLOB_SIZE_UNKNOWN, .path = path };
        int r = blob_read_json(&bundle->origin, &blob, ret);

        return r < 0 ? error_prefix(r, "%s", path) : 0;
}

bool bundle_is_dir_format(const json_t *manifest)
{
        return json_is_integer(json_member(manifest, "schemaVersion")) &&
               (json_member(json_member(manifest, "config"), "digest") ||
                json_member(manifest, "manifests") || json_member(manifest, "fsLayers"));
}

void bundle_init(struct bundle *bundle, struct observer *observer)
{
        *bundle = (struct bundle){
                .origin = { .open = bundle_open, .has = bundle_has, .step = "unpack", .observer = observer },
                .fd = -EBADF,
        };
}

void bundle_done(struct bundle *bundle)
{
        tdestroy(bundle->members, free);
}
