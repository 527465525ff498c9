/* SPDX-License-Identifier: Apache-2.0 */
/* Finding the segment that a superblock names, also after its file has been deleted. */
#pragma once

#include "kernel/host.h"
#include "records/format.h"
#include "shm/segment.h"

/* In the segment's header, to match it with one store in one place. */
struct identity {
        uint8_t nonce[16];
        uint64_t device;
        uint64_t inode;
        uint64_t mount;
        uint64_t table; /* see identity_of_table(); 0 in a segment of the first release */
        uint8_t spare[16];
};

static_assert(sizeof(struct identity) == sizeof(struct segment_identity), "the layout is fixed");

static inline const struct identity *identity_of(const struct segment *segment)
{
        return (const struct identity *) segment_identity(segment);
}

static inline bool identity_is_of_place(const struct identity *identity, const struct file_location *place)
{
        return identity->device == place->device && identity->inode == place->inode;
}

static inline uint64_t identity_of_table(const struct file_location *table)
{
        return table->inode ^ table->birth_nsec << 16;
}

/* These take the `place` of the store's directory, and set no message. -ESTALE if there is no such segment.
 */
int segment_find_by_name(const struct superblock *superblock, const struct file_location *place,
                         struct segment **ret);

/* Through the descriptor of a client that still has it. Slow, and blind to other user namespaces. */
int segment_find_in_clients(const struct superblock *superblock, const struct file_location *place,
                            struct segment **ret);
