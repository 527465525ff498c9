/* SPDX-License-Identifier: Apache-2.0 */
#include "core/orphans.h"

#include "base/walk.h"
#include "core/directory.h"
#include "shm/crash.h"

struct lister {
        struct walker walker;
        int (*visit)(void *userdata, const char *name, slot_id id, bool is_volatile);
        void *userdata;
        int result;
};

static int list_one(struct walker *walker, int dir_fd, const char *name, unsigned type)
{
        struct lister *lister = (struct lister *) walker;
        bool is_volatile;
        slot_id id = directory_parse(name, &is_volatile);

        (void) dir_fd;
        if (id != 0 && type == DT_DIR)
                lister->result = lister->visit(lister->userdata, name, id, is_volatile);
        return lister->result < 0 ? -ECANCELED : WALK_SKIP;
}

static int list(const lamina_store *store, int dir_fd, const char *path, struct lister *lister)
{
        const int r = walk(dir_fd, path, &lister->walker);

        if (lister->result < 0)
                return lister->result;
        return r < 0 && r != -ENOENT
                       ? error_errno(r, "cannot list the layers' directories in %s", store->root)
                       : 0;
}

int orphans_each_directory(const lamina_store *store,
                           int (*visit)(void *userdata, const char *name, slot_id id, bool is_volatile),
                           void *userdata)
{
        return list(store, store->layers_fd, ".", &(struct lister){ { list_one, NULL }, visit, userdata, 0 });
}

/* An id from before the rebuild that is not in the segment now never will be. */
static bool is_orphan(const lamina_store *store, slot_id id)
{
        struct slot_view view;

        return slot_id_generation(id) <= segment_generation_floor(store->segment) &&
               (slot_peek(store->segment, slot_id_index(id), &view) < 0 || view.id != id);
}

struct removal {
        lamina_store *store;
        int result;
};

static int remove_directory(void *userdata, const char *name, slot_id id, bool is_volatile)
{
        struct removal *removal = userdata;

        (void) is_volatile;
        if (is_orphan(removal->store, id)) {
                CRASH_POINT("orphan-removing");
                removal->result = directory_remove_named(removal->store, name, UINT64_MAX) ?: removal->result;
        }
        return 0;
}

int orphans_remove(lamina_store *store)
{
        struct removal removal = { store, 0 };
        struct lister lister = { { list_one, NULL }, remove_directory, &removal, 0 };
        int r;

        if (!atomic_load(store_variable(store, VARIABLE_ORPHANS)))
                return 0;

        /* A power cut may have kept a layer's data files and lost its other directory. */
        r = list(store, store->layers_fd, ".", &lister);
        if (r >= 0)
                r = list(store, store->root_fd, STORE_DATA, &lister);
        if (r >= 0)
                r = removal.result;
        if (r >= 0)
                atomic_store(store_variable(store, VARIABLE_ORPHANS), 0);
        return r;
}
