/* SPDX-License-Identifier: Apache-2.0 */
#include "prune/prune.h"

#include "content/convert.h"
#include "content/shared.h"
#include "core/vanished.h"
#include "prune/evict.h"
#include "shm/wait.h"

static void plan(struct inventory *inventory, const struct lamina_prune_options *options)
{
        uint64_t now = clock_usec(CLOCK_REALTIME);
        struct amount wanted = { 0 };

        for (size_t i = 0; i < inventory->n_items; i++) {
                struct item *item = &inventory->items[i];
                bool too_old = (options->flags & LAMINA_PRUNE_UNUSED_FOR) && item->used_usec <= now &&
                               now - item->used_usec >= options->unused_usec;

                item->chosen = item_may_go(item) && (!item->tagged || too_old);
        }

        if ((options->flags & LAMINA_PRUNE_KEEP_BYTES) && inventory->size > options->keep_bytes)
                wanted.bytes = inventory->size - options->keep_bytes;

        /* Layers without data have no size, and should not outlast a budget of nothing. */
        if ((options->flags & LAMINA_PRUNE_KEEP_BYTES) && options->keep_bytes == 0)
                wanted.bytes = UINT64_MAX;

        evict_plan(inventory, wanted);
}

static int carry_out(lamina_store *store, const struct inventory *inventory, const struct item *item,
                     const struct lamina_prune_options *options, struct lamina_prune_result *result)
{
        _cleanup_(description_done) struct description description = { 0 };
        const struct lamina_progress progress = {
                .struct_size = sizeof(progress), .step = "prune", .subject = "", .done = result->freed_size
        };
        int r;

        if (options->progress && options->progress(options->userdata, &progress) != 0)
                return error_set(-ECANCELED, "cancelled");

        r = item_describe(store, inventory, item, &description);
        if (r >= 0)
                r = options->flags & LAMINA_PRUNE_DRY_RUN ? 1 : evict_item(store, item, 0);
        if (r <= 0)
                return r == -ENOENT ? 0 : r;

        result->n_evicted++;
        result->freed_size += item->freed.bytes;
        if (options->evicted)
                options->evicted(options->userdata, &description.item);
        return 0;
}

int prune_store(lamina_store *store, const struct lamina_prune_options *options,
                struct lamina_prune_result *result)
{
        _cleanup_(inventory_done) struct inventory inventory = { 0 };
        int r;

        /* Only after this is it known what is held. A leftover that resists is no reason to keep the rest. */
        (void) evict_leftovers(store);
        vanished_forget_all(store);
        if (!(options->flags & LAMINA_PRUNE_DRY_RUN))
                (void) convert_tidy(store, &(uint64_t){ 0 });

        r = inventory_take(store, 0, &inventory);
        if (r < 0)
                return r;

        plan(&inventory, options);
        for (size_t i = 0; r >= 0 && i < inventory.n_items; i++)
                if (inventory.items[i].chosen)
                        r = carry_out(store, &inventory, &inventory.items[i], options, result);

        result->remaining_size = inventory.size - result->freed_size;

        /* A tree that could not be deleted has become a leftover, and this says why. */
        if (r >= 0)
                r = evict_leftovers(store);
        if (r >= 0 && !(options->flags & LAMINA_PRUNE_DRY_RUN))
                shared_compact_donors(store);
        return r;
}
