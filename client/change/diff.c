/* SPDX-License-Identifier: Apache-2.0 */
#include <stdio.h>
#include <string.h>

#include "base/sized.h"
#include "bus/remote-change.h"
#include "change/lineage.h"

struct visitor {
        lamina_change_fn visit;
        void *userdata;
};

static int report_change(void *userdata, const struct change *change)
{
        const struct visitor *visitor = userdata;
        char path[1 + PATH_MAX];
        const struct lamina_change reported = { sizeof(reported), path, change->kind, change->mode };

        (void) snprintf(path, sizeof(path), "/%s", strcmp(change->path, ".") == 0 ? "" : change->path);
        return visitor->visit(visitor->userdata, &reported) == 0 ? 0 : error_set(-ECANCELED, "cancelled");
}

int lamina_diff(lamina_layer *layer, const struct lamina_diff_options *options, lamina_change_fn visit,
                void *userdata)
{
        NO_CANCEL();
        _cleanup_(lineage_free) struct lineage lineage = { 0 };
        struct lamina_diff_options known;
        struct change_set set;
        int r;

        r = visit ? options_read(&known, sizeof(known), options, 0)
                  : error_set(-EINVAL, "the callback is NULL");
        if (r >= 0 && handle_is_remote(layer))
                return remote_diff(layer, visit, userdata);
        if (r >= 0)
                r = lineage_load(layer, "diff", &lineage);
        if (r < 0)
                return r;

        set = lineage_changes(&lineage, 1);
        r = changes_walk(&set, WALK_LIST, report_change, &(struct visitor){ visit, userdata });
        return lineage_result(&lineage, "diff", r);
}
