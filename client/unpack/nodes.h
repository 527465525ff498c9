/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The names of a layer, in memory. Knowing what each path is, without asking the kernel, is what lets an
 * entry cost few system calls, and lets whiteouts wait until the layers below are known.
 */
#pragma once

#include <limits.h>

#include "tar/tar.h"

#define NODES_DEPTH_MAX 1024
#define NODES_MEMORY_MAX (UINT64_C(2) << 30)

enum node_kind {
        NODE_NONE, /* only a name; nothing is on disk */
        NODE_DIRECTORY,
        NODE_FILE,
        NODE_SYMLINK,
        NODE_SPECIAL,
        NODE_LOWER_LINK, /* a hardlink to a lower layer; nothing is on disk yet */
        NODE_OMITTED,    /* an entry that was left out, as its hardlinks will be */
};

struct listed_directory;

struct node {
        struct node *parent, *children, *sibling;
        struct node *next_in_bucket;
        union {
                uint64_t number; /* a file: its number in the record, or 0; see shared-tree.c */
                struct listed_directory *listed; /* a directory: NULL unless the tar lists it */
                struct node *link;               /* a lower link: its target; that target: its copy */
        };
        union {
                uint32_t fingerprint;
                uint32_t nid; /* in the shared form */
        };
        uint16_t path_length;
        uint16_t depth;
        uint8_t kind;
        bool whiteout : 1; /* what the lower layers have here is hidden */
        bool opaque : 1;   /* what they have below here is hidden */
        bool covered : 1;  /* an ancestor hides it already */
        uint8_t type : 4;  /* in the shared form, its DT_ type */
        char name[];
};

struct nodes {
        struct node *root;
        struct node **buckets;
        size_t n_buckets, n_nodes;
        uint64_t seed;
        struct nodes_block *blocks;
        size_t block_room;
        uint64_t memory;
};

int nodes_init(struct nodes *tree);
void nodes_free(struct nodes *tree);

/* Zeroed memory that lives as long as the tree. */
int nodes_allocate(struct nodes *tree, size_t size, void **ret);

/* These find a node, or add it as NODE_NONE. They follow no symlink, and `path` has no "." or "..". */
int nodes_child(struct nodes *tree, struct node *parent, const char *name, size_t length, struct node **ret);
int nodes_lookup(struct nodes *tree, const char *path, struct node **ret);

/* Walks parents before their children, and ends with NULL once all below `top` is done. */
struct node *node_next(const struct node *node, const struct node *top, bool descend);

/* The first of the nodes from `node` down, in a walk that takes a directory after what is in it. */
static inline struct node *node_first_leaf(struct node *node)
{
        while (node->kind == NODE_DIRECTORY && node->children)
                node = node->children;
        return node;
}

/* The next in such a walk, or NULL after the root. */
static inline struct node *node_next_up(const struct node *node)
{
        return node->sibling ? node_first_leaf(node->sibling) : node->parent;
}

/* "." for the root. */
const char *node_path(const struct node *node, char buffer[static PATH_MAX]);

/* Notes a whiteout of the node, or an opaque marker in it. */
static inline void node_hide(struct node *node, bool opaque)
{
        node->opaque |= opaque;
        node->whiteout |= !opaque;
}

static inline bool node_on_disk(const struct node *node)
{
        return node->kind >= NODE_DIRECTORY && node->kind <= NODE_SPECIAL;
}
