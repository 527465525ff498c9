/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Lists of a store's layers and tags, each read in one pass. Other clients go on meanwhile, so whatever is
 * listed may be gone when it is looked up. The loaders return 0, or say why not and return an exit status.
 */
#pragma once

#include "laminactl.h"

/* The part of struct lamina_info that a listing needs: a store may have millions. */
struct entry {
        uint64_t id;
        uint64_t parent_id;
        uint64_t flags;
        uint64_t size;
        uint64_t created_usec;
        uint32_t kind;
        char *name;
};

struct entries {
        struct entry *items; /* the oldest first */
        size_t n;
};

struct filter {
        uint64_t list_flags; /* LAMINA_LIST_* */
        unsigned kinds;      /* KIND_BIT()s; 0 for all */
        uint64_t parent_id;
        uint64_t created_before_usec;
        struct labels labels;
};

#define KIND_BIT(kind) (1U << (kind))

extern const struct cli_option filter_options[];

bool filter_given(const struct cli *cli);
int filter_parse(struct cli *cli, struct filter *ret); /* opens the store, once the options prove valid */
void filter_free(struct filter *filter);

int entries_load(lamina_store *store, const struct filter *filter, struct entries *ret);
void entries_free(struct entries *entries);

struct tag {
        uint64_t owner_id;
        char *name;
};

struct tags {
        struct tag *items; /* by owner, then by name */
        size_t n;
};

enum tag_owner {
        TAGS_BY_LAYER,
        TAGS_BY_IMAGE,
};

int tags_load(lamina_store *store, enum tag_owner owner, struct tags *ret);
void tags_free(struct tags *tags);

/* One owner's tags. They still belong to `tags`. */
struct tags tags_of(const struct tags *tags, uint64_t owner_id);

char *tags_join(struct tags tags); /* with commas, for free() */
void tags_write_json(struct json *json, struct tags tags);
