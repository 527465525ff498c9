/* SPDX-License-Identifier: Apache-2.0 */
/* The calls of <lamina/form.h>. */
#include "base/sized.h"
#include "common/closed-stdio.h"
#include "content/convert.h"
#include "remote/maintenance.h"

int lamina_convert(lamina_store *store, const struct lamina_convert_options *given,
                   struct lamina_convert_result *result)
{
        struct lamina_convert_result outcome = { 0 };
        struct lamina_convert_options options;
        NO_CANCEL();
        GUARD_STDIO();
        int r;

        r = store_check(store) ?: options_read(&options, sizeof(options), given, 0);
        if (r >= 0 && result)
                r = result_write(result, &outcome, sizeof(outcome));
        if (r < 0)
                return r;

        r = (store->remote ? remote_convert : convert_store)(store, &options, &outcome);
        if (r < 0)
                return store->remote ? r : error_prefix(r, "cannot convert");
        return result ? result_write(result, &outcome, sizeof(outcome)) : 0;
}
