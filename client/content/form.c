/* SPDX-License-Identifier: Apache-2.0 */
#include "content/form.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>

#include "content/probe.h"
#include "core/directory.h"
#include "core/features.h"
#include "core/settings.h"
#include "kernel/host.h"
#include "records/superblock.h"
#include "shm/crash.h"

bool form_exists(const lamina_store *store, slot_id id, bool shared)
{
        return directory_has(store, id, shared ? LAYER_SHARED : LAYER_TREE, S_IFDIR);
}

static int make_directories(const lamina_store *store)
{
        static const char *const names[] = { STORE_DATA, STORE_DONORS };

        for (size_t i = 0; i < ELEMENTSOF(names); i++)
                if (mkdirat(store->root_fd, names[i], 0700) < 0 && errno != EEXIST)
                        return error_errno(-errno, "cannot create its directory \"%s\"", names[i]);
        return fsync(store->root_fd) < 0 ? error_errno(-errno, "cannot flush its directory") : 0;
}

int form_initialise(const lamina_store *store, bool is_new, uint32_t *ret_features)
{
        const char *wanted = secure_getenv("LAMINA_LAYER_FORM") ?: "";
        int r;

        *ret_features = !is_new && faccessat(store->root_fd, STORE_DATA, F_OK, AT_EACCESS) == 0
                                ? FORMAT_SHARED_LAYERS
                                : 0;
        if (!is_new)
                return 0;

        if (*wanted && strcmp(wanted, "shared") != 0 && strcmp(wanted, "directory") != 0)
                return error_set(-EINVAL, "LAMINA_LAYER_FORM is \"%.64s\", not shared or directory", wanted);
        if (strcmp(wanted, "directory") == 0 || host_is_rootless())
                return 0;

        r = probe_shared_form();
        if (r < 0)
                return r == -EOPNOTSUPP ? 0 : r;

        *ret_features = FORMAT_SHARED_LAYERS;
        return make_directories(store);
}

int form_may_be_shared(const lamina_store *store)
{
        struct superblock superblock;

        return superblock_read(store->table.fd, &superblock)
                       ?: !!(superblock.incompatible & FORMAT_SHARED_LAYERS);
}

/* Without a setting, it is the form that the store was made with. */
int form_of_store(const lamina_store *store)
{
        const int r = form_may_be_shared(store);
        uint64_t values[N_SETTINGS];

        if (r <= 0)
                return r;

        /* One that cannot be read has its default, and those who need it say so. */
        (void) settings_load(store, values);
        return values[SETTING_LAYER_FORM] != LAMINA_FORM_DIRECTORY;
}

int form_set(lamina_store *store, uint64_t form)
{
        int r;

        if (form != LAMINA_FORM_DIRECTORY && form != LAMINA_FORM_SHARED)
                return error_set(-ERANGE, "there is no form %" PRIu64 " of layers", form);

        r = form == LAMINA_FORM_SHARED ? form_of_store(store) : 1;
        if (r == 0) {
                r = store->rootless ? error_set(-EOPNOTSUPP, "a rootless store cannot have the shared form")
                                    : probe_shared_form();

                /* A refusal must not leave directories that the first release takes for someone else's. */
                if (r >= 0)
                        r = features_refuse_first_release(store);

                /* So that the feature alone does not change the form, if the rest fails. */
                if (r >= 0)
                        r = settings_set(store, SETTING_LAYER_FORM, LAMINA_FORM_DIRECTORY);
                if (r >= 0)
                        r = make_directories(store) ?: features_enable(store, FORMAT_SHARED_LAYERS);
                CRASH_POINT("shared-form-enabled");
        }
        return r < 0 ? error_prefix(r, "cannot change the form of layers")
                     : settings_set(store, SETTING_LAYER_FORM, form);
}

int form_choose(const lamina_store *store, const struct digest *parent_chain_id)
{
        struct entry parent;
        const int r = form_of_store(store);

        if (r <= 0)
                return r;
        if (parent_chain_id &&
            entry_find(store, SPACE_CHAIN, NULL, DIGEST_TEXT(parent_chain_id), &parent) >= 0 &&
            !form_is_shared(&parent))
                return 0;
        return probe_store(store);
}
