/* SPDX-License-Identifier: Apache-2.0 */
#include "change/diff.h"

#include <stdio.h>
#include <string.h>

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

int diff_layer(lamina_layer *layer, lamina_change_fn visit, void *userdata)
{
        _cleanup_(lineage_free) struct lineage lineage = { 0 };
        struct change_set set;
        int r;

        r = lineage_load(layer, "diff", &lineage);
        if (r < 0)
                return r;

        set = lineage_changes(&lineage, 1);
        r = changes_compare(&set, COMPARE_LIST, report_change, &(struct visitor){ visit, userdata });
        return lineage_result(&lineage, "diff", r);
}
