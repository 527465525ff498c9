/* SPDX-License-Identifier: Apache-2.0 */
#include "layers/details.h"

struct node {
        const struct entry *entry;
        struct node *parent;
        struct node *first_child;
        struct node *next_sibling;
        uint64_t total;                   /* with all the layers below it */
        const struct node *checkpoint_of; /* if it is the top of a checkpoint of a layer that exists */
        bool leads_there;                 /* to the layer that is asked for, or to a checkpoint of it */
        size_t n_images;                  /* that contain it */
        bool is_top;                      /* of an image, or imported without a tag */
        uint64_t own;                     /* the disk that removing that frees */
};

struct tree {
        lamina_store *store;
        struct entries entries;
        struct tags tags;
        struct checkpoints checkpoints;
        struct node *nodes; /* one for each entry */
        struct node **by_id;
        struct node top; /* its children are the base layers */
};

static void tree_free(struct tree *tree)
{
        entries_free(&tree->entries);
        tags_free(&tree->tags);
        checkpoints_free(&tree->checkpoints);
        free(tree->nodes);
        free(tree->by_id);
}

static int compare_ids(const void *left, const void *right)
{
        const struct node *const *a = left, *const *b = right;

        return COMPARE((*a)->entry->id, (*b)->entry->id);
}

static struct node *find(const struct tree *tree, uint64_t id)
{
        const struct node *key = &(struct node){ .entry = &(struct entry){ .id = id } };
        struct node **found = bsearch(&key, tree->by_id, tree->entries.n, sizeof(key), compare_ids);

        return found ? *found : NULL;
}

static void link_nodes(struct tree *tree)
{
        size_t n = tree->entries.n;

        tree->nodes = allocate(n, sizeof(*tree->nodes));
        tree->by_id = allocate(n, sizeof(*tree->by_id));
        for (size_t i = 0; i < n; i++) {
                tree->nodes[i].entry = &tree->entries.items[i];
                tree->by_id[i] = &tree->nodes[i];
        }
        ARRAY_SORT(tree->by_id, n, compare_ids);

        /* From the newest, so that each list of children starts with the oldest. */
        while (n-- > 0) {
                struct node *node = &tree->nodes[n];
                struct node *parent = find(tree, node->entry->parent_id);

                node->parent = parent ? parent : &tree->top;
                node->next_sibling = node->parent->first_child;
                node->parent->first_child = node;
        }
}

static void note_item(void *userdata, const struct lamina_space_item *item)
{
        struct lamina_image_info image = { .struct_size = sizeof(image), .layer_id = item->id };
        struct tree *tree = userdata;
        struct node *node;

        if ((item->flags & LAMINA_SPACE_IMAGE) && lamina_image_stat_id(tree->store, item->id, &image) < 0)
                return;

        node = find(tree, image.layer_id);
        if (node) {
                node->is_top = true;
                node->own += item->own_size;
        }
}

static int tree_load(lamina_store *store, struct tree *tree)
{
        /* Removed layers that others still stand on are part of the picture. */
        const struct filter filter = { .list_flags = LAMINA_LIST_REMOVED };
        struct lamina_image_info image = { .struct_size = sizeof(image) };
        uint64_t cursor = 0;
        int r;

        if (entries_load(store, &filter, &tree->entries) || tags_load(store, TAGS_BY_LAYER, &tree->tags))
                return EXIT_FAILURE;
        link_nodes(tree);

        if (checkpoints_load(store, &tree->checkpoints) != 0)
                return EXIT_FAILURE;
        for (size_t i = 0; i < tree->checkpoints.n; i++) {
                struct node *top = find(tree, tree->checkpoints.items[i].top_id);

                if (top)
                        top->checkpoint_of = find(tree, tree->checkpoints.items[i].owner_id);
        }

        while ((r = lamina_image_next(store, &cursor, &image)) > 0)
                for (struct node *node = find(tree, image.layer_id); node; node = node->parent)
                        node->n_images++;

        tree->store = store;
        if (r >= 0)
                r = lamina_store_space(store, note_item, tree,
                                       &(struct lamina_space){ .struct_size = sizeof(struct lamina_space) });
        return r < 0 ? fail_library() : 0;
}

/* Depth first. Each node gets its total on the way, as its parent has been seen. */
static struct node *walk(struct node *node)
{
        if (node->first_child)
                node = node->first_child;
        else {
                while (node && !node->next_sibling)
                        node = node->parent;
                node = node ? node->next_sibling : NULL;
        }

        if (node)
                node->total = node->parent->total + node->entry->size;
        return node;
}

static void mark_way_to(struct node *node)
{
        for (; node && !node->leads_there; node = node->parent)
                node->leads_there = true;
}

/* Leaves only `subject`, what it stands on, what stands on it, and its checkpoints. */
static void narrow(struct tree *tree, struct node *subject)
{
        const struct checkpoints checkpoints = checkpoints_of(&tree->checkpoints, subject->entry->id);

        mark_way_to(subject);
        for (size_t i = 0; i < checkpoints.n; i++)
                mark_way_to(find(tree, checkpoints.items[i].top_id));

        for (size_t i = 0; i <= tree->entries.n; i++) {
                struct node *node = i < tree->entries.n ? &tree->nodes[i] : &tree->top;

                for (struct node **link = &node->first_child; node->leads_there && node != subject && *link;)
                        if ((*link)->leads_there)
                                link = &(*link)->next_sibling;
                        else
                                *link = (*link)->next_sibling;
        }
}

static bool locale_is_utf8(void)
{
        static const char *const names[] = { "LC_ALL", "LC_CTYPE", "LANG" };

        for (size_t i = 0; i < ELEMENTSOF(names); i++) {
                const char *value = getenv(names[i]);

                if (value && *value)
                        return strcasestr(value, "utf-8") || strcasestr(value, "utf8");
        }
        return false;
}

/* The lines that lead to a node, then its name. For free(). */
static char *draw_branch(const struct node *node, bool utf8)
{
        static const char *const pieces[2][2][2] = {
                { { "  ", "| " }, { "`-", "|-" } },
                { { "  ", "\u2502 " }, { "\u2514\u2500", "\u251c\u2500" } },
        };
        char *text = format_string("%s", FORMAT_SHORT(node->entry->name));

        for (const struct node *above = node; above->parent->parent; above = above->parent) {
                _cleanup_free_ char *rest = text;

                text = format_string("%s%s", pieces[utf8][above == node][above->next_sibling != NULL], rest);
        }
        return text;
}

static void print_table(struct tree *tree)
{
        _cleanup_(table_free) struct table table = {
                .titles = { "LAYER", "KIND", ">SIZE", ">TOTAL", ">OWN", ">IMAGES", "TAGS" },
        };
        bool utf8 = locale_is_utf8();

        for (struct node *node = walk(&tree->top); node; node = walk(node)) {
                _cleanup_free_ char *tags = tags_join(tags_of(&tree->tags, node->entry->id));
                _cleanup_free_ char *branch = draw_branch(node, utf8);
                bool committed = node->entry->kind == LAMINA_KIND_COMMITTED;

                table_add(&table, branch);
                table_style_last(&table, committed ? STYLE_PLAIN : STYLE_GREEN);
                table_addf(&table, "%s%s",
                           node->checkpoint_of ? "checkpoint" : lamina_kind_name(node->entry->kind),
                           node->entry->flags & LAMINA_INFO_REMOVED ? ",removed" : "");
                table_add(&table, committed ? FORMAT_SIZE(node->entry->size) : "-");
                table_add(&table, committed ? FORMAT_SIZE(node->total) : "-");
                table_add(&table, node->is_top ? FORMAT_SIZE(node->own) : "-");
                table_addf(&table, "%zu", node->n_images);
                table_style_last(&table, node->n_images > 1 ? STYLE_YELLOW : STYLE_PLAIN);
                table_addf(&table, "%s%s%s%s", tags, *tags && node->checkpoint_of ? " " : "",
                           node->checkpoint_of ? "of " : "",
                           node->checkpoint_of ? node->checkpoint_of->entry->name : "");
                table_style_last(&table, STYLE_CYAN);
        }
        table_print(&table);
}

/* Flat, since many readers refuse JSON that nests as deeply as layers may. */
static void print_json(struct tree *tree)
{
        struct json json = {};

        json_begin_array(&json, NULL);
        for (struct node *node = walk(&tree->top); node; node = walk(node)) {
                bool committed = node->entry->kind == LAMINA_KIND_COMMITTED;

                json_begin_object(&json, NULL);
                json_id(&json, "id", node->entry->id);
                json_id(&json, "parent_id", node->entry->parent_id);
                json_string(&json, "name", node->entry->name);
                json_string(&json, "kind", lamina_kind_name(node->entry->kind));
                tags_write_json(&json, tags_of(&tree->tags, node->entry->id));
                json_number_or_null(&json, "size", node->entry->size, committed);
                json_number_or_null(&json, "total_size", node->total, committed);
                json_number_or_null(&json, "own_size", node->own, node->is_top);
                json_string(&json, "checkpoint_of",
                            node->checkpoint_of ? node->checkpoint_of->entry->name : NULL);
                json_number(&json, "images", node->n_images);
                json_end_object(&json);
        }
        json_end_array(&json);
}

static int run(struct cli *cli)
{
        struct lamina_info info = { .struct_size = sizeof(info) };
        _cleanup_(tree_free) struct tree tree = {};
        const char *ref = cli->arguments[0];

        if (cli_open_store_reaped(cli) != 0)
                return EXIT_FAILURE;
        if (ref && lamina_stat(cli->store, ref, &info) < 0)
                return fail_library();
        if (tree_load(cli->store, &tree) != 0)
                return EXIT_FAILURE;

        if (ref) {
                struct node *subject = find(&tree, info.id);

                if (!subject)
                        return fail("cannot draw \"%s\": it has just been removed", ref);
                narrow(&tree, subject);
        }

        if (cli->json)
                print_json(&tree);
        else
                print_table(&tree);
        return 0;
}

static const struct example examples[] = {
        { "See what an image is made of, and what stands on it", "laminactl tree debian" },
        {},
};

static const struct command command = {
        .name = "tree",
        .topic = TOPIC_QUERIES,
        .arguments = "[REF]",
        .summary = "Draw the layers, with sizes and sharing",
        .description =
                "SIZE is a layer's own, TOTAL adds the layers that it stands on, and IMAGES counts the images "
                "that share it. OWN, at the top of an image, is the disk that removing the image frees. With REF, only that layer's ancestors, descendants and checkpoints are drawn.",
        .max_arguments = 1,
        .examples = examples,
        .run = run,
};
REGISTER_COMMAND(command)
