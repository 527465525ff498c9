/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The life of a slot.
 *
 *              reserve            publish            collect
 *      FREE ----------> RESERVED ---------> READY ----------> DYING ---free---> FREE
 *                           `------------- condemn -----------^
 *
 * A slot has at most one owner: the client that is doing slow work on it, with no lock held. RESERVED and
 * DYING slots always have one; a READY slot has one between slot_begin() and slot_end(). Only the owner
 * changes a slot's data, name, flags and links. When an owner dies, another client adopts the slot.
 *
 * A READY slot is kept by its pin, its owner, a hold on it or a link to it. Whoever drops one of these calls
 * slot_collect(), and of all who do, exactly one is made the owner of the DYING slot.
 */
#pragma once

#include <stddef.h>

#include "shm/segment.h"

enum slot_state {
        SLOT_FREE,
        SLOT_RESERVED,
        SLOT_READY,
        SLOT_DYING,
};

/* What an owner is doing. Only OPERATION_REMOVE means anything here: it holds back new links and holds. */
enum operation {
        OPERATION_NONE,
        OPERATION_CREATE,
        OPERATION_IMPORT,
        OPERATION_UPDATE,
        OPERATION_REMOVE,
        OPERATION_DELETE,
        OPERATION_MOUNT,
        OPERATION_UNMOUNT,
        OPERATION_RECOVER,
        OPERATION_FLUSH,
        OPERATION_CHECK,
};

/* A slot's flags, which change together with its data. */
#define SLOT_TYPE_MASK 0x0f /* the caller's */
#define SLOT_PINNED 0x10
#define SLOT_HIDDEN 0x20 /* removed: takes new holds and links only from those who insist */
#define SLOT_LEAF 0x40   /* takes no links, so collecting it needs no search */
#define SLOT_FLAGS_MASK 0xff

/*
 * A slot's data begins with this, in little-endian order, and goes on with its key, unless it has none: a
 * byte for the space, then a scope and a name, each with its NUL.
 */
struct blob_header {
        uint32_t size; /* of all of it */
        uint32_t key_size;
};

#define BLOB_KEY_MAX 1280
#define BLOB_SIZE_MAX (8 * 1048576)

struct slot_view {
        slot_id id;
        enum slot_state state;
        enum operation operation;
        client_id owner;
        unsigned flags;
        size_t size; /* of its data, of which a buffer may hold only the start; 0 if it has none yet */
};

/* Reading takes no lock and never waits. A free or reused slot gives -ENOENT. */

/* The slot at `index` whatever its generation, without `size`. */
int slot_peek(const struct segment *segment, uint32_t index, struct slot_view *ret);
int slot_read(const struct segment *segment, slot_id id, struct slot_view *ret, void *buffer,
              size_t capacity);

/* Whether the index has a name of the slot, which a dying one loses before it is freed. */
bool slot_is_named(const struct segment *segment, slot_id id);

/* A key in its parts, which a lookup need not copy together. */
struct key {
        uint8_t space;
        const char *scope;
        const char *name;
        size_t name_length;
};

/* Like slot_read(), by key. The buffer has room for the key at least. */
int slot_find(const struct segment *segment, const struct key *key, struct slot_view *ret, void *buffer,
              size_t capacity);

/* Becoming the owner. */

int slot_reserve(struct segment *segment, enum operation operation, slot_id *ret);

/* Reserves a slot of the caller's choice, while the segment is not yet published. */
int slot_restore(struct segment *segment, slot_id id);

/* -ENOENT unless it is READY; -EBUSY if it has an owner. */
int slot_begin(struct segment *segment, slot_id id, enum operation operation);

/* Returns 1 if nothing keeps the slot: it is then DYING, and the caller's. */
int slot_collect(struct segment *segment, slot_id id);

/* Returns 1 if its owner was known to be dead: it is then the caller's, in whatever state it was left. */
int slot_adopt(struct segment *segment, slot_id id);

/*
 * Waits until the slot's owner has finished. -EOWNERDEAD if it died; -ETIMEDOUT after `limit_usec` without
 * progress. `tick`, which may be NULL, is called now and then, and ends the wait with a negative result.
 */
int slot_wait(struct segment *segment, slot_id id, uint64_t limit_usec, int (*tick)(void *userdata),
              void *userdata);

/* For the owner. */

/*
 * Writes new data and flags where readers do not see them, and reserves the name in it. -EEXIST, with
 * `ret_rival`, if another slot has or reserves that name. `blob` is NULL to change only the flags.
 */
int slot_draft(struct segment *segment, slot_id id, const void *blob, unsigned flags, slot_id *ret_rival);

/* Shows the draft, in one store. */
void slot_commit(struct segment *segment, slot_id id);

/* Drops what readers do not see: a draft that was not committed, or the data and name that one replaced. */
int slot_tidy(struct segment *segment, slot_id id);

/* Frees the name, and leaves the data as it is. */
int slot_unname(struct segment *segment, slot_id id);

/* Tells those who wait that the owner is not stalled. */
void slot_beat(struct segment *segment, slot_id id);

void slot_publish(struct segment *segment, slot_id id);
void slot_condemn(struct segment *segment, slot_id id);

/* These give up ownership: of a READY slot; of a DYING one without a name or links; of work left undone. */
void slot_end(struct segment *segment, slot_id id);
void slot_free(struct segment *segment, slot_id id);
void slot_abandon(struct segment *segment, slot_id id);

/* Frees cells that a dead owner had taken but not yet put in place. Reads every cell. */
void slot_free_strays(struct segment *segment, slot_id id);

/* For a sweep after a death: a client that died on its way to a slot's mutex keeps the slot from being
 * reused. */
void slot_forget_visitors(struct segment *segment, uint32_t index);

/* Words that are the caller's to use while it keeps the slot. They start at 0. */
enum slot_note {
        NOTE_USED_USEC,
        NOTE_PROGRESS, /* a change in it also tells those who wait that the owner is not stalled */
        NOTE_PROGRESS_TOTAL,
        NOTE_EXPECTED,
        NOTE_SEQUENCE,                     /* 32 bits */
        NOTE_MARKS,                        /* 32 bits */
        NOTE_LAST_DEVICE,                  /* 32 bits; the first release neither sets nor clears it */
        NOTE_SOLE_USER = NOTE_LAST_DEVICE, /* of a committed layer; that one is of an active layer */
};

uint64_t slot_note(const struct segment *segment, slot_id id, enum slot_note note);
void slot_set_note(struct segment *segment, slot_id id, enum slot_note note, uint64_t value);

/* Compares and swaps one of the 64-bit notes. After a failure, `*expected` is what was there. */
bool slot_swap_note(struct segment *segment, slot_id id, enum slot_note note, uint64_t *expected,
                    uint64_t value);
