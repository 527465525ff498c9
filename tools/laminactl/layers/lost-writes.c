/* SPDX-License-Identifier: Apache-2.0 */
#include "layers/lost-writes.h"

int lost_writes_check(lamina_store *store, uint64_t layer_id)
{
        struct lamina_info info = { .struct_size = sizeof(info) };

        if (lamina_stat_id(store, layer_id, &info) < 0 || !(info.flags & LAMINA_INFO_LOST_WRITES))
                return 0;
        return fail(
                "\"%s\" has lost writes, because the store's disk was full or failed (free some space, and "
                "write them again)",
                info.name);
}
