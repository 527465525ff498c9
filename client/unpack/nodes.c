/* SPDX-License-Identifier: Apache-2.0 */
#include "unpack/nodes.h"

#include <stdalign.h>
#include <string.h>
#include <sys/param.h>
#include <sys/random.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "base/error.h"

#define BLOCK_SIZE (256 << 10)
#define FIRST_BUCKETS 1024

struct nodes_block {
        struct nodes_block *next;
        alignas(uint64_t) char data[];
};

int nodes_allocate(struct nodes *tree, size_t size, void **ret)
{
        size = roundup(size, alignof(uint64_t));
        if (size > tree->block_room) {
                const size_t room = MAX(size, BLOCK_SIZE);
                struct nodes_block *block;

                tree->memory += room;
                if (tree->memory > NODES_MEMORY_MAX)
                        return error_set(
                                -EFBIG,
                                "the layer has too many entries: their names need over 2 GiB of memory");

                block = calloc(1, sizeof(*block) + room);
                if (!block)
                        return error_oom();
                block->next = tree->blocks;
                tree->blocks = block;
                tree->block_room = room;
        }

        tree->block_room -= size;
        *ret = tree->blocks->data + tree->block_room;
        return 0;
}

static struct node **bucket_of(const struct nodes *tree, const struct node *parent, const char *name,
                               size_t length)
{
        return &tree->buckets[XXH3_64bits_withSeed(name, length, tree->seed + (uintptr_t) parent) &
                              (tree->n_buckets - 1)];
}

static int rehash(struct nodes *tree, size_t n_buckets)
{
        struct node **buckets = (struct node **) calloc(n_buckets, sizeof(struct node *));

        if (!buckets)
                return error_oom();

        free((void *) tree->buckets);
        tree->buckets = buckets;
        tree->n_buckets = n_buckets;

        for (struct node *node = tree->root->children; node; node = node_next(node, tree->root, true)) {
                struct node **bucket = bucket_of(tree, node->parent, node->name, strlen(node->name));

                node->next_in_bucket = *bucket;
                *bucket = node;
        }
        return 0;
}

int nodes_init(struct nodes *tree)
{
        void *root;
        int r;

        *tree = (struct nodes){ 0 };

        /* So that no tar can choose names that collide. Addresses, which are hashed too, are the fallback. */
        if (getrandom(&tree->seed, sizeof(tree->seed), GRND_NONBLOCK) < 0)
                tree->seed = 0;

        r = nodes_allocate(tree, sizeof(struct node) + 1, &root);
        if (r < 0)
                return r;

        tree->root = root;
        tree->root->kind = NODE_DIRECTORY;
        return rehash(tree, FIRST_BUCKETS);
}

void nodes_free(struct nodes *tree)
{
        while (tree->blocks) {
                struct nodes_block *block = tree->blocks;

                tree->blocks = block->next;
                free(block);
        }
        free((void *) tree->buckets);
        *tree = (struct nodes){ 0 };
}

int nodes_child(struct nodes *tree, struct node *parent, const char *name, size_t length, struct node **ret)
{
        const size_t path_length = parent->path_length + (parent->depth > 0) + length;
        struct node **bucket = bucket_of(tree, parent, name, length), *node;
        void *memory;
        int r;

        for (node = *bucket; node; node = node->next_in_bucket) {
                if (node->parent == parent && strncmp(node->name, name, length) == 0 &&
                    node->name[length] == '\0') {
                        *ret = node;
                        return 0;
                }
        }

        if (length > NAME_MAX)
                return error_set(-ENAMETOOLONG, "a name in its path is longer than %d bytes", NAME_MAX);
        if (path_length >= PATH_MAX)
                return error_set(-ENAMETOOLONG, "its path is longer than %d bytes", PATH_MAX - 1);
        if (parent->depth == NODES_DEPTH_MAX)
                return error_set(-ENAMETOOLONG, "its path is more than %d levels deep", NODES_DEPTH_MAX);

        r = nodes_allocate(tree, MAX(sizeof(*node), offsetof(struct node, name) + length + 1), &memory);
        if (r < 0)
                return r;

        node = memory;
        memcpy(node->name, name, length);
        node->path_length = path_length;
        node->depth = parent->depth + 1;
        node->parent = parent;
        node->sibling = parent->children;
        node->next_in_bucket = *bucket;
        *ret = parent->children = *bucket = node;

        return ++tree->n_nodes > tree->n_buckets ? rehash(tree, 2 * tree->n_buckets) : 0;
}

int nodes_lookup(struct nodes *tree, const char *path, struct node **ret)
{
        *ret = tree->root;
        while (*path) {
                const size_t length = strcspn(path, "/");
                int r = nodes_child(tree, *ret, path, length, ret);

                if (r < 0)
                        return r;
                path += length + (path[length] == '/');
        }
        return 0;
}

struct node *node_next(const struct node *node, const struct node *top, bool descend)
{
        if (descend && node->children)
                return node->children;

        while (node != top && !node->sibling)
                node = node->parent;
        return node == top ? NULL : node->sibling;
}

const char *node_path(const struct node *node, char buffer[static PATH_MAX])
{
        if (!node->parent)
                return memcpy(buffer, ".", sizeof("."));

        buffer[node->path_length] = '\0';
        for (; node->parent; node = node->parent) {
                const size_t start = node->parent->path_length + (node->depth > 1);

                memcpy(buffer + start, node->name, node->path_length - start);
                if (start > 0)
                        buffer[start - 1] = '/';
        }
        return buffer;
}
