/* SPDX-License-Identifier: Apache-2.0 */
/* The labels of a request or of a snapshot. */
#include <string.h>

#include "differ.h"
#include "snapshots.h"

void labels_clear(struct labels *labels)
{
        free(labels->items);
        *labels = (struct labels){};
}

int labels_from_wire(struct grpc_call *call, Wire__Label *const *wire, size_t n, struct labels *ret)
{
        struct labels labels = { .items = calloc(n + 1, sizeof(*labels.items)) };

        if (!labels.items)
                return grpc_call_out_of_memory(call);

        /* Only the differ may say that it has filled a snapshot. */
        for (size_t i = 0; i < n; i++)
                if (wire[i]->value[0] && strcmp(wire[i]->key, LABEL_APPLIED) != 0)
                        labels.items[labels.n++] = (struct lamina_label){ wire[i]->key, wire[i]->value };

        *ret = labels;
        return 0;
}

int labels_of(struct grpc_call *call, const struct snapshots *snapshots, uint64_t id, struct labels *ret)
{
        int r = lamina_get_labels(snapshots->store, id, &ret->items, &ret->n);

        return r < 0 ? snapshots_fail(call, r) : 0;
}

const char *labels_get(const struct labels *labels, const char *key)
{
        for (size_t i = labels->n; i > 0; i--)
                if (strcmp(labels->items[i - 1].key, key) == 0)
                        return labels->items[i - 1].value;
        return NULL;
}
