/* SPDX-License-Identifier: Apache-2.0 */
/* The call of <lamina/check.h>. */
#include "check/check.h"
#include "base/sized.h"
#include "common/closed-stdio.h"
#include "remote/maintenance.h"

int lamina_check(lamina_store *store, const struct lamina_check_options *options,
                 struct lamina_check_result *result)
{
        struct check check = { .store = store };
        NO_CANCEL();
        GUARD_STDIO();
        int r;

        r = store_check(store);
        if (r >= 0)
                r = options_read(&check.options, sizeof(check.options), options,
                                 LAMINA_CHECK_DEEP | LAMINA_CHECK_REPAIR);
        if (r >= 0)
                r = result_write(result, &check.result, sizeof(check.result));
        if (r < 0)
                return r;
        if (store->remote)
                return remote_check(store, &check.options, result);

        if (store->read_only && (check.options.flags & LAMINA_CHECK_REPAIR))
                return error_set(-EROFS, "cannot repair the store %s: its filesystem is read-only",
                                 store->root);

        r = check_store(&check);
        if (r < 0)
                return error_prefix(r, "cannot check the store %s", store->root);
        return result_write(result, &check.result, sizeof(check.result));
}
