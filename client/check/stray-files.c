/* SPDX-License-Identifier: Apache-2.0 */
/* Files in layers/ and overflow/ that belong to no entry. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/io.h"
#include "base/walk.h"
#include "check/check.h"
#include "content/content.h"
#include "content/form.h"
#include "content/shared.h"
#include "core/directory.h"
#include "records/checksum.h"

struct listing {
        struct walker walker;
        struct check *check;
        const char *directory;
        int result;
        char path[sizeof(STORE_OVERFLOW "/") + NAME_MAX]; /* of the current file, from the store's root */
};

static bool exists(int dir_fd, const char *path)
{
        return faccessat(dir_fd, path, F_OK, AT_EACCESS | AT_SYMLINK_NOFOLLOW) == 0;
}

static int find_record(void *id, uint32_t index, enum table_finding finding, const struct table_row *row)
{
        (void) index;
        return row->blob.data && row->id == *(slot_id *) id && finding != TABLE_DOUBTFUL ? -EEXIST : 0;
}

/* Then it is the segment that is wrong, which check_slots() reports. In doubt, the files stay too. */
static bool has_record(const lamina_store *store, slot_id id)
{
        return id != 0 &&
               table_scan(&store->table, slot_id_index(id), slot_id_index(id) + 1, find_record, &id) < 0;
}

/* An entry's files are made after its slot and deleted before it, and ids are not reused. Hence this order.
 */
static bool is_orphan(struct listing *listing, const char *name, slot_id id)
{
        struct check *check = listing->check;
        struct slot_view view;

        (void) snprintf(listing->path, sizeof(listing->path), "%s/%s", listing->directory, name);
        check->certain = true;
        check->id = 0;
        check->subject = listing->path;

        if (slot_peek(check->store->segment, slot_id_index(id), &view) >= 0 && view.id == id)
                return false;

        /* Any other opening would have cleared away what dead clients and a reboot left. */
        if (id != 0 && check->store->read_only)
                return false;
        return exists(check->store->root_fd, listing->path) && !has_record(check->store, id);
}

static int refuse_any(struct walker *walker, int dir_fd, const char *name, unsigned type)
{
        (void) walker, (void) dir_fd, (void) name, (void) type;
        return -ENOTEMPTY;
}

/* Only what is empty or can be imported again is deleted. */
static bool is_replaceable(const lamina_store *store, const char *name)
{
        _cleanup_close_ int fd = directory_open(store->layers_fd, name);

        return fd >= 0 && content_guess(store, name) != CONTENT_WRITABLE &&
               (content_is_imported(store, name) || exists(fd, IMAGE_CONFIG) ||
                walk(fd, ".", &(struct walker){ .visit = refuse_any }) >= 0);
}

static int set_aside(const lamina_store *store, const char *name)
{
        char path[sizeof(STORE_LOST_AND_FOUND "/") + NAME_MAX];

        (void) snprintf(path, sizeof(path), STORE_LOST_AND_FOUND "/%s", name);
        if ((mkdirat(store->root_fd, STORE_LOST_AND_FOUND, 0700) < 0 && errno != EEXIST) ||
            renameat2(store->layers_fd, name, store->root_fd, path, RENAME_NOREPLACE) < 0)
                return error_errno(-errno, "cannot move it to %s", path);
        return 0;
}

static int visit_layer(struct walker *walker, int dir_fd, const char *name, unsigned type)
{
        struct listing *listing = (struct listing *) walker;
        struct check *check = listing->check;
        enum mending mending;
        bool is_volatile;

        (void) dir_fd, (void) type;
        if (!is_orphan(listing, name, directory_parse(name, &is_volatile)))
                return WALK_SKIP;

        if (is_replaceable(check->store, name)) {
                mending = MEND(check, directory_remove_named(check->store, name, UINT64_MAX));
                check_found(check, "orphan", mending, "it belongs to no layer or image");
        } else {
                mending = MEND(check, set_aside(check->store, name));
                check_found(check, "orphan", mending,
                            "it belongs to no layer, and may hold a user's data (%s)",
                            mending == MENDED ? "moved to " STORE_LOST_AND_FOUND
                                              : "a repair moves it to " STORE_LOST_AND_FOUND);
        }

        check->orphans_stay |= mending != MENDED;
        return WALK_SKIP;
}

/* Those of a directory in layers/ that belongs to no entry have been dealt with along with it. */
static int visit_data(struct walker *walker, int dir_fd, const char *name, unsigned type)
{
        struct listing *listing = (struct listing *) walker;
        struct check *check = listing->check;
        bool is_volatile;
        enum mending mending;

        (void) dir_fd, (void) type;
        if (!is_orphan(listing, name, directory_parse(name, &is_volatile)) ||
            exists(check->store->layers_fd, name))
                return WALK_SKIP;

        mending = MEND(check, directory_remove_named(check->store, name, UINT64_MAX));
        check_found(check, "orphan", mending, "these data files belong to no layer");
        check->orphans_stay |= mending != MENDED;
        return WALK_SKIP;
}

static void found_overflow(struct check *check, const char *path)
{
        check_found(check, "orphan",
                    MEND(check, unlinkat(check->store->root_fd, path, 0) < 0
                                        ? error_errno(-errno, "cannot delete it")
                                        : 0),
                    "the file %s belongs to no record", path);
}

struct overflow_file {
        const char *path;
        uint64_t sum;
};

static int examine_overflow(struct check *check, const struct entry *entry, void *userdata)
{
        const struct overflow_file *file = userdata;

        if (file->sum != checksum(entry->blob.data, entry->blob.size) &&
            exists(check->store->root_fd, file->path))
                found_overflow(check, file->path);
        return 0;
}

static int visit_overflow(struct walker *walker, int dir_fd, const char *name, unsigned type)
{
        struct listing *listing = (struct listing *) walker;
        char *end;
        slot_id id = strtoull(name, &end, 16);
        struct overflow_file file = { listing->path, *end == '.' ? strtoull(end + 1, NULL, 16) : 0 };

        (void) dir_fd, (void) type;
        if (is_orphan(listing, name, id))
                found_overflow(listing->check, listing->path);
        else
                listing->result = check_entry(listing->check, id, examine_overflow, &file);
        return listing->result < 0 ? -ECANCELED : WALK_SKIP;
}

static int list(struct listing *listing)
{
        int r = walk(listing->check->store->root_fd, listing->directory, &listing->walker);

        listing->check->subject = NULL;
        if (listing->result < 0)
                return listing->result;
        return r < 0 && r != -ENOENT ? error_errno(r, "cannot list \"%s\"", listing->directory) : 0;
}

static int make_directory(const lamina_store *store, const char *name, mode_t mode)
{
        if (mkdirat(store->root_fd, name, mode) < 0 || fchmodat(store->root_fd, name, mode, 0) < 0)
                return error_errno(-errno, "cannot create it");
        return 0;
}

static void require_directory(struct check *check, const char *name, mode_t mode)
{
        check->certain = true;
        check->id = 0;
        check->subject = name;
        if (!exists(check->store->root_fd, name))
                check_found(check, "files", MEND(check, make_directory(check->store, name, mode)),
                            "this directory of the store is missing");
}

int check_orphans(struct check *check)
{
        struct listing layers = { .walker.visit = visit_layer, .check = check, .directory = STORE_LAYERS };
        struct listing data = { .walker.visit = visit_data, .check = check, .directory = STORE_DATA };
        struct listing files = { .walker.visit = visit_overflow,
                                 .check = check,
                                 .directory = STORE_OVERFLOW };

        require_directory(check, STORE_OVERFLOW, 0700);
        require_directory(check, STORE_EMPTY, 0755);
        if (form_may_be_shared(check->store) > 0) {
                const bool had_index = exists(check->store->root_fd, STORE_DONORS);

                require_directory(check, STORE_DATA, 0700);
                require_directory(check, STORE_DONORS, 0700);
                if (!had_index && exists(check->store->root_fd, STORE_DONORS))
                        shared_offer_all(check->store);
        }
        return list(&layers) ?: list(&data) ?: list(&files);
}
