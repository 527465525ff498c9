/* SPDX-License-Identifier: Apache-2.0 */
/* The calls of <lamina/prune.h> that the service can make for a client. */
#include "prune/prune.h"
#include "base/sized.h"
#include "common/closed-stdio.h"
#include "content/form.h"
#include "core/settings.h"
#include "prune/space.h"
#include "remote/maintenance.h"

int lamina_prune(lamina_store *store, const struct lamina_prune_options *given,
                 struct lamina_prune_result *result)
{
        struct lamina_prune_result outcome = { 0 };
        struct lamina_prune_options options;
        NO_CANCEL();
        GUARD_STDIO();
        int r;

        r = store_check(store);
        if (r >= 0)
                r = options_read(&options, sizeof(options), given,
                                 LAMINA_PRUNE_DRY_RUN | LAMINA_PRUNE_KEEP_BYTES | LAMINA_PRUNE_UNUSED_FOR);
        if (r >= 0 && result)
                r = result_write(result, &outcome, sizeof(outcome));
        if (r < 0)
                return r;
        if (store->remote)
                return remote_prune(store, &options, result);

        r = prune_store(store, &options, &outcome);
        if (r < 0)
                return error_prefix(r, "cannot prune");
        return result ? result_write(result, &outcome, sizeof(outcome)) : 0;
}

int lamina_store_space(lamina_store *store, lamina_space_item_fn report, void *userdata,
                       struct lamina_space *space)
{
        NO_CANCEL();
        GUARD_STDIO();
        int r = store_check(store);

        if (r < 0)
                return r;
        return store->remote ? remote_space(store, report, userdata, space)
                             : space_measure(store, report, userdata, space);
}

int lamina_get_setting(lamina_store *store, const char *name, uint64_t *ret)
{
        uint64_t values[N_SETTINGS];
        NO_CANCEL();
        GUARD_STDIO();
        int r, setting;

        setting = ret ? settings_find(store, name) : error_set(-EINVAL, "the place for the value is NULL");
        if (setting < 0)
                return setting;
        if (store->remote)
                return remote_get_setting(store, name, ret);

        r = setting == SETTING_LAYER_FORM ? form_of_store(store) : settings_load(store, values);
        if (r < 0)
                return r;

        *ret = setting == SETTING_LAYER_FORM ? (uint64_t) r : values[setting];
        return 0;
}

int lamina_set_setting(lamina_store *store, const char *name, uint64_t value)
{
        NO_CANCEL();
        GUARD_STDIO();
        int setting = settings_find(store, name);

        if (setting < 0)
                return setting;
        if (store->remote)
                return remote_set_setting(store, name, value);
        return setting == SETTING_LAYER_FORM ? form_set(store, value) : settings_set(store, setting, value);
}
