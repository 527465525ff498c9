/* SPDX-License-Identifier: Apache-2.0 */
#include "prune/space.h"

#include <sys/statvfs.h>

#include "base/sized.h"
#include "prune/inventory.h"

/* Counts each of a layer's data files when a second item reaches it. */
static uint64_t reach_files(struct sharing *sharing, const struct layer_files *files, uint8_t *n_reached)
{
        uint64_t bytes = 0;

        for (size_t i = 0; i < files->n; i++) {
                const uint32_t index = files->indexes[i];
                struct counted_file *file = sharing_file(sharing, index);

                if (sharing_visit(sharing, file) && n_reached[index] < 2 && ++n_reached[index] == 2)
                        bytes += file->bytes;
        }
        return bytes;
}

/* Each item's walk down ends at a layer that two others have reached, since all below it is counted too. */
static int measure_shared(const struct inventory *inventory, uint64_t *ret)
{
        const size_t n_files = inventory->sharing->files.size / sizeof(struct counted_file);
        _cleanup_free_ uint8_t *n_reached = calloc(inventory->n_nodes + n_files + 1, 1);

        if (!n_reached)
                return error_oom();

        *ret = 0;
        for (size_t i = 0; i < inventory->n_items; i++) {
                sharing_begin_round(inventory->sharing);
                for (uint32_t index = slot_id_index(inventory->items[i].top);
                     index != 0 && n_reached[index] < 2; index = inventory->nodes[index].links[LINK_PARENT]) {
                        *ret += reach_files(inventory->sharing, &inventory->nodes[index].files,
                                            n_reached + inventory->n_nodes);
                        if (++n_reached[index] == 2)
                                *ret += inventory->nodes[index].amount.bytes;
                }
        }
        return 0;
}

static int report_item(lamina_store *store, struct inventory *inventory, struct item *item,
                       lamina_space_item_fn report, void *userdata)
{
        _cleanup_(description_done) struct description description = { 0 };
        int r;

        item->freed = inventory_remove(inventory, item);
        inventory_restore(inventory, item);

        r = item_describe(store, inventory, item, &description);
        if (r >= 0)
                report(userdata, &description.item);
        return r == -ENOENT ? 0 : r;
}

static int measure_filesystem(const lamina_store *store, struct lamina_space *space)
{
        struct statvfs fs;

        if (fstatvfs(store->root_fd, &fs) < 0)
                return error_errno(-errno, "cannot examine its filesystem");

        space->total_bytes = (uint64_t) fs.f_blocks * fs.f_frsize;
        space->free_bytes = (uint64_t) fs.f_bavail * fs.f_frsize;
        space->total_inodes = fs.f_files;
        space->free_inodes = fs.f_favail;
        return 0;
}

int space_measure(lamina_store *store, lamina_space_item_fn report, void *userdata,
                  struct lamina_space *space)
{
        _cleanup_(inventory_done) struct inventory inventory = { 0 };
        struct lamina_space result = { 0 };
        int r;

        r = measure_filesystem(store, &result) ?: inventory_take(store, 0, &inventory);
        if (r >= 0)
                r = measure_shared(&inventory, &result.shared_size);
        for (size_t i = 0; r >= 0 && report && i < inventory.n_items; i++)
                r = report_item(store, &inventory, &inventory.items[i], report, userdata);
        if (r < 0)
                return error_prefix(r, "cannot measure the store %s", store->root);

        result.size = inventory.size;
        result.saved_size = inventory.sharing->named_bytes - inventory.sharing->bytes;
        for (size_t i = 0; i < inventory.n_items; i++)
                if (item_may_go(&inventory.items[i]))
                        result.reclaimable_size += inventory_remove(&inventory, &inventory.items[i]).bytes;

        return result_write(space, &result, sizeof(result));
}
