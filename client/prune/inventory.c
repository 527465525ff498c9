/* SPDX-License-Identifier: Apache-2.0 */
#include "prune/inventory.h"

#include <fcntl.h>
#include <string.h>
#include <sys/param.h>

#include "base/text.h"
#include "content/disk-size.h"
#include "content/flattened.h"
#include "content/form.h"
#include "core/last-use.h"
#include "records/labels.h"
#include "shm/client.h"

#define SHARED_LAYER_INODES 8 /* its three directories, its records, table and images */

void inventory_done(struct inventory *inventory)
{
        for (uint32_t index = 0; inventory->nodes && index < inventory->n_nodes; index++)
                free(inventory->nodes[index].files.indexes);
        if (inventory->sharing)
                sharing_done(inventory->sharing);
        free(TAKE_PTR(inventory->sharing));
        free(TAKE_PTR(inventory->nodes));
        free(TAKE_PTR(inventory->tags));
        free(TAKE_PTR(inventory->items));
}

/* In the order in which a pull and its create hand an image on: handle, expectation, time of use, link. */
static void note_entry(lamina_store *store, const struct entry *entry, uint64_t grace_usec, struct node *node)
{
        const bool is_imported = record_is_content(&entry->record) || (entry->record.flags & RECORD_ARRIVING);
        slot_id id = entry->view.id;

        node->id = id;
        node->is_image = entry_type(entry) == RECORD_IMAGE;
        node->in_registry = entry->record.flags & RECORD_IN_REGISTRY;
        if (entry->record.flags & RECORD_UNPUSHED)
                node->unpushed_usec = entry->record.updated_usec ?: entry->record.created_usec;
        node->in_use = hold_any(store->segment, id) || !is_imported;
        node->expected = last_use_is_expected(store, id, grace_usec);
        node->used_usec = slot_note(store->segment, id, NOTE_USED_USEC) ?: entry->record.created_usec;

        /* An image's tags and pin go together, so they count as one. */
        node->is_item = node->is_image || (is_imported && (entry->view.flags & SLOT_PINNED));
        node->n_keepers = node->is_item;

        if (!node->is_image && entry->record.kind == LAMINA_KIND_COMMITTED &&
            (entry->record.source == 0 || is_imported))
                node->amount = (struct amount){ content_disk_size(store, entry), entry->record.inodes };
}

/* A record's disk size counts the data files that the layer came with, and not its later flattened image. */
static int note_shared_files(const lamina_store *store, struct inventory *inventory, struct node *node)
{
        struct entry entry;
        int r;

        if (node->id == 0 || entry_peek(store, node->id, &entry) < 0 ||
            !(entry.record.diff_id || form_is_shared(&entry)))
                return 0;

        r = sharing_add(inventory->sharing, store, node->id, &node->files);
        if (!(entry.record.flags & RECORD_ARRIVING))
                node->amount.bytes -= MIN(node->amount.bytes, node->files.bytes);
        node->amount.bytes += flattened_size(store, node->id);
        if (form_is_shared(&entry) && !form_exists(store, node->id, false))
                node->amount.inodes = SHARED_LAYER_INODES;
        return r;
}

static int add_up(const lamina_store *store, struct inventory *inventory)
{
        const bool has_data = faccessat(store->root_fd, STORE_DATA, F_OK, AT_EACCESS) == 0;

        for (uint32_t index = 1; index < inventory->n_nodes; index++) {
                const int r = has_data ? note_shared_files(store, inventory, &inventory->nodes[index]) : 0;

                if (r < 0)
                        return r;
                inventory->size += inventory->nodes[index].amount.bytes;
        }
        inventory->size += inventory->sharing->bytes;
        return 0;
}

static void note_entries(lamina_store *store, uint64_t grace_usec, struct inventory *inventory)
{
        for (uint32_t index = 1; index < inventory->n_nodes; index++) {
                struct slot_view view;
                struct entry entry;

                if (slot_peek(store->segment, index, &view) < 0 || entry_peek(store, view.id, &entry) < 0 ||
                    entry_type(&entry) > RECORD_IMAGE)
                        continue;

                if (entry.view.state == SLOT_READY)
                        note_entry(store, &entry, grace_usec, &inventory->nodes[index]);
                else if (entry.view.state == SLOT_DYING && entry.record.kind == LAMINA_KIND_COMMITTED &&
                         entry.view.owner != CLIENT_NOBODY)
                        inventory->deleting = true;
        }
}

static void mark_in_use(struct inventory *inventory, uint32_t index)
{
        for (; index != 0 && !inventory->nodes[index].in_use;
             index = inventory->nodes[index].links[LINK_PARENT]) {
                inventory->nodes[index].in_use = true;
                mark_in_use(inventory, inventory->nodes[index].links[LINK_SOURCE]);
        }
}

/* A tag that is being moved links to two images, and is listed with the one that it shows. */
static void note_tag(const lamina_store *store, struct inventory *inventory, slot_id id, struct node *image)
{
        struct noted_tag *noted = &inventory->tags[slot_id_index(id)];
        struct entry tag;

        image->tagged = true;
        if (noted->id == 0 && entry_peek(store, id, &tag) >= 0 && tag.record.parent == image->id) {
                *noted = (struct noted_tag){ id, image->tags };
                image->tags = noted;
        }
}

/* Whatever links to a node, and is not one itself or a tag, is being made or is newer than the first pass. */
static void note_links(const lamina_store *store, struct inventory *inventory)
{
        for (uint32_t index = 1; index < inventory->n_nodes; index++) {
                struct node *node = &inventory->nodes[index];
                struct slot_view view;

                if (slot_peek(store->segment, index, &view) < 0 || view.state == SLOT_DYING)
                        continue;

                for (unsigned position = 0; position < N_LINKS; position++) {
                        uint32_t target = link_get(store->segment, view.id, position);

                        if (target == 0 || target >= inventory->n_nodes)
                                continue;

                        if ((view.flags & SLOT_TYPE_MASK) == RECORD_TAG)
                                note_tag(store, inventory, view.id, &inventory->nodes[target]);
                        else {
                                node->links[position] = target;
                                node->in_use |= node->id != view.id;
                                inventory->nodes[target].n_keepers++;
                        }
                }
        }

        for (uint32_t index = 1; index < inventory->n_nodes; index++)
                for (unsigned position = 0; inventory->nodes[index].in_use && position < N_LINKS; position++)
                        mark_in_use(inventory, inventory->nodes[index].links[position]);
}

/* Returns 1 if it has the label, whatever its value. */
static int is_kept(const lamina_store *store, slot_id id)
{
        ENTRY(entry);
        int r = entry_load(store, id, &entry);

        if (r < 0)
                return r == -ENOENT ? 0 : r;
        return labels_find(entry.record.labels, LABEL_KEEP) != NULL;
}

int item_is_kept(const lamina_store *store, slot_id id, slot_id top)
{
        return is_kept(store, id) ?: is_kept(store, top);
}

static int add_item(const lamina_store *store, struct inventory *inventory, const struct node *node)
{
        uint32_t below = node->is_image ? node->links[LINK_PARENT] : 0;
        const struct node *top = below != 0 ? &inventory->nodes[below] : node;
        int kept = item_is_kept(store, node->id, top->id);

        if (kept < 0)
                return kept;

        inventory->items[inventory->n_items++] = (struct item){
                .id = node->id,
                .top = top->id,
                .tags = node->tags,
                .used_usec = top->used_usec,
                .flags = (node->is_image ? LAMINA_SPACE_IMAGE : 0) | (kept ? LAMINA_SPACE_KEEP : 0) |
                         (node->in_use || top->in_use ? LAMINA_SPACE_IN_USE : 0),
                .unpushed_usec = node->unpushed_usec,
                .in_registry = node->in_registry,
                .tagged = node->tagged,
                .expected = top->expected,
        };
        return 0;
}

static int compare_use(const void *a, const void *b)
{
        const struct item *x = a, *y = b;

        if (x->used_usec != y->used_usec)
                return x->used_usec < y->used_usec ? -1 : 1;
        return (x->id > y->id) - (x->id < y->id);
}

static int compare_cost(const void *a, const void *b)
{
        const struct item *x = a, *y = b;

        return y->in_registry - x->in_registry ?: compare_use(a, b);
}

void inventory_put_replaceable_first(struct inventory *inventory)
{
        qsort(inventory->items, inventory->n_items, sizeof(*inventory->items), compare_cost);
}

int inventory_take(lamina_store *store, uint64_t grace_usec, struct inventory *ret)
{
        _cleanup_(inventory_done) struct inventory inventory = { .n_nodes = segment_n_slots(store->segment) };
        size_t n_items = 0;
        int r;

        inventory.nodes = calloc(inventory.n_nodes + 1, sizeof(*inventory.nodes));
        inventory.sharing = calloc(1, sizeof(*inventory.sharing));
        inventory.tags = calloc(inventory.n_nodes + 1, sizeof(*inventory.tags));
        if (!inventory.nodes || !inventory.sharing || !inventory.tags)
                return error_oom();

        note_entries(store, grace_usec, &inventory);
        note_links(store, &inventory);
        r = add_up(store, &inventory);
        if (r < 0)
                return r;

        for (uint32_t index = 1; index < inventory.n_nodes; index++)
                n_items += inventory.nodes[index].is_item;
        inventory.items = calloc(n_items + 1, sizeof(*inventory.items));
        if (!inventory.items)
                return error_oom();

        for (uint32_t index = 1; index < inventory.n_nodes; index++) {
                r = inventory.nodes[index].is_item ? add_item(store, &inventory, &inventory.nodes[index]) : 0;
                if (r < 0)
                        return r;
        }
        qsort(inventory.items, inventory.n_items, sizeof(*inventory.items), compare_use);

        *ret = inventory;
        inventory = (struct inventory){ 0 };
        return 0;
}

/* What is not in use was imported, and so has only a parent. */
struct amount inventory_remove(struct inventory *inventory, const struct item *item)
{
        struct amount freed = { 0 };

        for (uint32_t index = slot_id_index(item->id); index != 0;) {
                struct node *node = &inventory->nodes[index];

                if (--node->n_keepers > 0 || node->in_use)
                        break;

                freed.bytes += node->amount.bytes;
                freed.inodes += node->amount.inodes;
                for (size_t i = 0; i < node->files.n; i++) {
                        struct counted_file *file = sharing_file(inventory->sharing, node->files.indexes[i]);

                        if (--file->n_layers == 0) {
                                freed.bytes += file->bytes;
                                freed.inodes++;
                        }
                }
                index = node->links[LINK_PARENT];
        }
        return freed;
}

void inventory_restore(struct inventory *inventory, const struct item *item)
{
        for (uint32_t index = slot_id_index(item->id); index != 0;) {
                struct node *node = &inventory->nodes[index];

                if (node->n_keepers++ > 0 || node->in_use)
                        break;

                for (size_t i = 0; i < node->files.n; i++)
                        sharing_file(inventory->sharing, node->files.indexes[i])->n_layers++;
                index = node->links[LINK_PARENT];
        }
}

bool inventory_keeps_top(const struct inventory *inventory, const struct item *item)
{
        return inventory->nodes[slot_id_index(item->top)].n_keepers > 0;
}

static int compare_names(const void *a, const void *b)
{
        return strcmp(*(char *const *) a, *(char *const *) b);
}

/* As lamina_get_tags(), of those that it had and still has. */
static int name_tags(const lamina_store *store, const struct item *item, char ***ret)
{
        const size_t room = LAMINA_NAME_MAX + 1;
        char **names, *text;
        size_t n = 0;

        for (const struct noted_tag *noted = item->tags; noted; noted = noted->next)
                n++;
        names = malloc((n + 1) * sizeof(*names) + n * room);
        if (!names)
                return error_oom();

        text = (char *) (names + n + 1);
        n = 0;
        for (const struct noted_tag *noted = item->tags; noted; noted = noted->next) {
                struct entry tag;

                if (entry_peek(store, noted->id, &tag) < 0 || !entry_shows(&tag) ||
                    tag.record.parent != item->id)
                        continue;
                names[n++] = text;
                text = stpcpy(text, tag.record.name) + 1;
        }
        names[n] = NULL;
        qsort(names, n, sizeof(*names), compare_names);

        *ret = names;
        return 0;
}

int item_describe(lamina_store *store, const struct inventory *inventory, const struct item *item,
                  struct description *ret)
{
        uint32_t index = slot_id_index(item->top);
        struct entry entry;
        int r;

        r = entry_peek(store, item->id, &entry);
        if (r >= 0)
                r = entry.view.state == SLOT_READY ? name_tags(store, item, &ret->tags) : -ENOENT;
        if (r < 0)
                return r;

        text_copy(ret->digest, sizeof(ret->digest), entry.record.name);
        ret->item = (struct lamina_space_item){
                .struct_size = sizeof(ret->item),
                .flags = item->flags,
                .id = item->id,
                .own_size = item->freed.bytes,
                .used_usec = item->used_usec,
                .digest = ret->digest,
                .tags = (const char *const *) ret->tags,
        };

        /* Slots that were reused while the copy was taken could make a circle. */
        sharing_begin_round(inventory->sharing);
        for (unsigned depth = 0; index != 0 && depth <= LAMINA_DEPTH_MAX; depth++) {
                const struct node *node = &inventory->nodes[index];

                ret->item.size += node->amount.bytes;
                for (size_t i = 0; i < node->files.n; i++) {
                        struct counted_file *file = sharing_file(inventory->sharing, node->files.indexes[i]);

                        ret->item.size += sharing_visit(inventory->sharing, file) ? file->bytes : 0;
                }
                index = node->links[LINK_PARENT];
        }
        return 0;
}
