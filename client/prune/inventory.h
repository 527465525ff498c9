/* SPDX-License-Identifier: Apache-2.0 */
/*
 * A private copy of what keeps what in the store, on which evictions are tried out. Taking it needs no lock,
 * so it is only a plan: evict.c looks again at each item before it removes it.
 */
#pragma once

#include "content/sharing.h"
#include "core/entry.h"
#include "shm/link.h"

struct amount {
        uint64_t bytes;
        uint64_t inodes;
};

/* One in the list of an image's tags. To search for them instead would take a pass over the store each time.
 */
struct noted_tag {
        slot_id id;
        const struct noted_tag *next;
};

/* A layer or an image, at the index of its slot. */
struct node {
        slot_id id;
        struct amount amount; /* of all but its data files, which other layers may share */
        struct layer_files files;
        uint64_t used_usec;
        uint64_t unpushed_usec;
        const struct noted_tag *tags;
        uint32_t links[N_LINKS];
        uint32_t n_keepers; /* its pin, and what links to it; it is gone at 0, unless it is `in_use` */
        bool is_image;
        bool is_item;
        bool in_registry;
        bool tagged;
        bool in_use;
        bool expected; /* a pull's create has yet to come */
};

/* An image, or a layer that was imported without a tag. */
struct item {
        slot_id id;
        slot_id top;
        const struct noted_tag *tags;
        uint64_t used_usec;
        uint64_t unpushed_usec; /* when it was committed, unless it has been pushed since; else 0 */
        uint64_t flags;         /* LAMINA_SPACE_* */
        bool in_registry;
        bool awaits_push; /* set by automatic eviction, which then spares it */
        bool tagged;
        bool expected;

        bool chosen; /* by a plan, which also says what evicting it frees after those before it */
        struct amount freed;
};

struct inventory {
        struct node *nodes;
        uint32_t n_nodes;
        struct noted_tag *tags; /* each at the index of its slot */
        struct item *items;     /* the least recently used first */
        size_t n_items;
        struct sharing *sharing;
        uint64_t size; /* of all committed layers */
        bool deleting; /* some client is about to give space back */
};

/* A pull's create is expected for `grace_usec`. */
int inventory_take(lamina_store *store, uint64_t grace_usec, struct inventory *ret);
void inventory_done(struct inventory *inventory);

/* Reorders the items: those that can be pulled again, and then the others, each the least recently used
 * first. */
void inventory_put_replaceable_first(struct inventory *inventory);

static inline bool item_may_go(const struct item *item)
{
        return !(item->flags & (LAMINA_SPACE_IN_USE | LAMINA_SPACE_KEEP)) && !item->expected &&
               !item->awaits_push;
}

/* Returns 1 if the item or its top layer has the label lamina.keep now. */
int item_is_kept(const lamina_store *store, slot_id id, slot_id top);

/* Takes an item out of the copy, and says what that frees; and puts it back. */
struct amount inventory_remove(struct inventory *inventory, const struct item *item);
void inventory_restore(struct inventory *inventory, const struct item *item);

/* Whether its top layer is still in the copy. */
bool inventory_keeps_top(const struct inventory *inventory, const struct item *item);

/* An item as callers see it. */
struct description {
        struct lamina_space_item item;
        char digest[LAMINA_DIGEST_SIZE];
        char **tags;
};

/* -ENOENT if it has gone meanwhile. */
int item_describe(lamina_store *store, const struct inventory *inventory, const struct item *item,
                  struct description *ret);

static inline void description_done(struct description *description)
{
        free(description->tags);
}
