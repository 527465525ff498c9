/* SPDX-License-Identifier: Apache-2.0 */
#include "shm/index.h"

#include <endian.h>
#include <errno.h>
#include <string.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "shm/blob.h"
#include "shm/crash.h"
#include "shm/lock.h"
#include "shm/slot-word.h"
#include "shm/wait.h"

/* Of the name alone, so one name shares a chain across its few scopes. */
static uint32_t hash_of(const char *name, size_t length)
{
        return (uint32_t) XXH3_64bits(name, length) | UINT32_C(1) << 31;
}

/*
 * The first slots have a small table of their own, so that a new client of a usual store touches few pages. A
 * name's two buckets are in one stripe.
 */
static shared32 *bucket_of(const struct segment *segment, uint32_t hash, bool high)
{
        return high ? &segment->at->high_buckets[hash % N_HIGH_BUCKETS]
                    : &segment->at->low_buckets[hash % N_LOW_BUCKETS];
}

static bool is_high(uint32_t index)
{
        return index >= N_LOW_BUCKETS;
}

static bool has_high_slots(const struct segment *segment)
{
        return atomic_load(&segment->at->header.slots.capacity) > N_LOW_BUCKETS;
}

static struct stripe *stripe_of(const struct segment *segment, uint32_t hash)
{
        return &segment->at->stripes[hash % N_STRIPES];
}

static struct node *node_at(const struct segment *segment, uint32_t number)
{
        return &segment->at->slots[number / 2].nodes[number % 2];
}

static int stripe_lock(struct segment *segment, uint32_t hash)
{
        return lock_acquire(segment, &stripe_of(segment, hash)->lock,
                            object_make(OBJECT_STRIPE, hash % N_STRIPES), segment->timeout_usec);
}

static bool slot_claims(const struct segment *segment, const struct slot *slot, const void *key,
                        size_t key_size)
{
        char buffer[sizeof(struct blob_header) + BLOB_KEY_MAX];
        size_t capacity = sizeof(struct blob_header) + key_size;
        uint64_t version;

        /* In this order: slot_commit() moves the name from the draft to the version. */
        return blob_has_key(buffer, blob_read(segment, &slot->draft, &version, buffer, capacity), key,
                            key_size) ||
               blob_has_key(buffer, blob_read(segment, &slot->version, &version, buffer, capacity), key,
                            key_size);
}

/* Under the stripe's lock. Returns the index of another slot that has the key, or 0. */
static uint32_t find_rival(const struct segment *segment, slot_id id, uint32_t hash, const void *key,
                           size_t key_size)
{
        for (int high = has_high_slots(segment); high >= 0; high--)
                for (uint32_t at = atomic_load(bucket_of(segment, hash, high)); at != 0;
                     at = atomic_load(&node_at(segment, at)->next))
                        if (at / 2 != slot_id_index(id) && atomic_load(&node_at(segment, at)->hash) == hash &&
                            slot_claims(segment, &segment->at->slots[at / 2], key, key_size))
                                return at / 2;
        return 0;
}

int index_insert(struct segment *segment, slot_id id, unsigned position, const void *key, size_t key_size,
                 slot_id *ret_rival)
{
        const char *name = (const char *) key + strlen(key) + 1;
        uint32_t hash = hash_of(name, strlen(name)), ours = slot_id_index(id) * 2 + position, rival;
        shared32 *bucket = bucket_of(segment, hash, is_high(slot_id_index(id)));
        int r;

        r = stripe_lock(segment, hash);
        if (r < 0)
                return r;
        CRASH_POINT("index-inserting");

        rival = find_rival(segment, id, hash, key, key_size);
        if (rival != 0)
                *ret_rival = word_id(atomic_load(&segment->at->slots[rival].word), rival);
        else {
                atomic_store(&node_at(segment, ours)->hash, hash);
                atomic_store(&node_at(segment, ours)->next, atomic_load(bucket));
                CRASH_POINT("index-node-ready");
                atomic_store(bucket, ours);
                CRASH_POINT("index-inserted");
        }

        lock_release(segment, &stripe_of(segment, hash)->lock);
        return rival != 0 ? -EEXIST : 0;
}

int index_remove(struct segment *segment, slot_id id, unsigned position)
{
        uint32_t ours = slot_id_index(id) * 2 + position;
        struct node *node = node_at(segment, ours);
        uint32_t hash = atomic_load(&node->hash);
        shared32 *from = bucket_of(segment, hash, is_high(slot_id_index(id)));
        int r;

        if (hash == 0)
                return 0;

        r = stripe_lock(segment, hash);
        if (r < 0)
                return r;

        while (atomic_load(from) != 0 && atomic_load(from) != ours)
                from = &node_at(segment, atomic_load(from))->next;
        if (atomic_load(from) == ours)
                atomic_store(from, atomic_load(&node->next));
        CRASH_POINT("index-removed");

        /* A reader may stand on the node. Its `next` stays right until it is reused, which is after this. */
        atomic_fetch_add(&stripe_of(segment, hash)->removals, 1);
        atomic_store(&node->hash, 0);

        lock_release(segment, &stripe_of(segment, hash)->lock);
        return 0;
}

static bool has_key(const char *blob, size_t size, const struct key *key)
{
        const char *at = blob + sizeof(struct blob_header), *scope = key->scope;
        struct blob_header header;

        if (size <= sizeof(header))
                return false;
        memcpy(&header, blob, sizeof(header));
        if (header.key_size == 0 || *at++ != (char) key->space)
                return false;

        do
                if (*at++ != *scope)
                        return false;
        while (*scope++);

        return at + key->name_length + 1 == blob + sizeof(header) + le32toh(header.key_size) &&
               memcmp(at, key->name, key->name_length) == 0;
}

static bool read_if_named(const struct segment *segment, uint32_t number, uint32_t hash,
                          const struct key *key, struct slot_view *ret, void *buffer, size_t capacity)
{
        const struct slot *slot = &segment->at->slots[number / 2];
        slot_id id = word_id(atomic_load(&slot->word), number / 2);

        /* Whoever describes a layer reads this last, and need not wait for it then. */
        __builtin_prefetch(&slot->used_usec);
        return atomic_load(&node_at(segment, number)->hash) == hash &&
               slot_read(segment, id, ret, buffer, capacity) >= 0 && has_key(buffer, ret->size, key);
}

static int find_in(const struct segment *segment, const shared32 *bucket, uint32_t hash,
                   const struct key *key, struct slot_view *ret, void *buffer, size_t capacity)
{
        const shared32 *removals = &stripe_of(segment, hash)->removals;
        uint32_t at = atomic_load(bucket), before;

        /* A match proves itself, and so does an empty bucket. Most lookups end here, a cache miss sooner. */
        if (at == 0)
                return -ENOENT;
        if (read_if_named(segment, at, hash, key, ret, buffer, capacity))
                return 0;

        /* Any other miss counts only if no node left the chain, and led us astray, meanwhile. */
        do {
                before = atomic_load(removals);

                for (at = atomic_load(bucket); at != 0 && atomic_load(removals) == before;
                     at = atomic_load(&node_at(segment, at)->next))
                        if (read_if_named(segment, at, hash, key, ret, buffer, capacity))
                                return 0;
        } while (atomic_load(removals) != before);

        return -ENOENT;
}

/* A name that moves to the other table meanwhile may be missed, and rightly: for a moment nobody had it. */
int slot_find(const struct segment *segment, const struct key *key, struct slot_view *ret, void *buffer,
              size_t capacity)
{
        uint32_t hash = hash_of(key->name, key->name_length);

        for (int high = has_high_slots(segment); high >= 0; high--)
                if (find_in(segment, bucket_of(segment, hash, high), hash, key, ret, buffer, capacity) >= 0)
                        return 0;
        return -ENOENT;
}
