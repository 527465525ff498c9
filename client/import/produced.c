/* SPDX-License-Identifier: Apache-2.0 */
#include "import/produced.h"

#include "base/producer.h"

struct production {
        lamina_layer *parent;
        int (*produce)(void *userdata, struct sink *sink);
        void *userdata;
        struct producer *producer;
};

static int open_source(void *userdata, struct source **ret)
{
        struct production *production = userdata;
        int r = producer_start(production->produce, production->userdata, &production->producer);

        if (r >= 0)
                *ret = producer_source(production->producer);
        return r;
}

static int get_parent(void *userdata, lamina_layer **ret)
{
        *ret = ((struct production *) userdata)->parent;
        return 0;
}

int import_produced(lamina_store *store, lamina_layer *parent,
                    int (*produce)(void *userdata, struct sink *sink), void *userdata,
                    struct import_request request, lamina_layer **ret)
{
        struct production production = { parent, produce, userdata, NULL };
        struct digest parent_chain_id;
        int r;

        request.flags |= LAMINA_IMPORT_EPHEMERAL;
        request.parent_chain_id =
                parent && digest_parse(parent->chain_id, &parent_chain_id) ? &parent_chain_id : NULL;
        request.open_source = open_source;
        request.get_parent = get_parent;
        request.userdata = &production;

        r = import_layer(store, &request, ret);
        producer_freep(&production.producer);
        return r;
}
