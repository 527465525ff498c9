/* SPDX-License-Identifier: Apache-2.0 */
/* The call of <lamina/import.h>. */
#include "import/import.h"
#include "base/sized.h"
#include "common/closed-stdio.h"
#include "remote/remote.h"

int lamina_import(lamina_store *store, int fd, const struct lamina_import_options *given, lamina_layer **ret)
{
        struct lamina_import_options options;
        NO_CANCEL();
        GUARD_STDIO();
        int r;

        r = store_check(store);
        if (r >= 0)
                r = options_read(&options, sizeof(options), given,
                                 LAMINA_IMPORT_NO_SYNC | LAMINA_IMPORT_EPHEMERAL |
                                         LAMINA_IMPORT_SQUASH_OWNERS | LAMINA_IMPORT_DIRECTORIES);
        if (r < 0)
                return r;
        if (store->remote)
                return remote_import(store, fd, &options, ret);

        r = import_fd(store, fd, &options, ret);
        return r < 0 ? error_prefix(r, "cannot import the layer") : r;
}
