/* SPDX-License-Identifier: Apache-2.0 */
/*
 * An entry is a slot with its record: a layer, an image, a tag or a mount. These steps keep the segment and
 * the disk in agreement, and all operations are made of them:
 *
 *      create   entry_reserve, entry_link, entry_name, entry_save, entry_publish, entry_end
 *      change   entry_begin, entry_load, entry_update, entry_end
 *      failure  entry_discard in place of entry_publish and entry_end
 *
 * The disk comes first: what readers see is already durable. So the heir of a dead owner deletes a slot that
 * was never published, and for any other writes down again what readers see.
 *
 * The files entry, delete, delete-thread, reap and mount-entry call each other in a circle. That is inherent:
 * whoever waits for an entry cleans up after its dead owner, and a mount is an entry too.
 */
#pragma once

#include "core/delete.h"

#define LINK_PARENT 0
#define LINK_SOURCE 1

/* What may exist outside the segment. Each is set before the thing is made, and only by the slot's owner. */
#define MARK_RECORD 0x01    /* a live record */
#define MARK_WRITING 0x02   /* a record that differs from what readers see */
#define MARK_VOLATILE 0x04  /* as RECORD_VOLATILE; known even while there is no record */
#define MARK_DIRECTORY 0x08 /* a directory */
#define MARK_PREPARED 0x10  /* an active layer's directories are certainly whole */
#define MARK_MOUNTED 0x20   /* an overlay superblock on its upper directory */
#define MARK_ANNOUNCED 0x40 /* watchers have heard of it, and not yet of its end */
#define MARK_ENDING 0x80    /* a mount that the kernel may have no more */

/* Qualifies MARK_MOUNTED: only an engine, with lamina_layer_directories(), can have made the superblock. */
#define MARK_ENGINE_ONLY 0x100

/* The place for a tmpfs; and that it is not in the entry's directory. See core/memory-place.h. */
#define MARK_MEMORY 0x200
#define MARK_MEMORY_APART 0x400

/* A layer's own filesystem has failed to store something since its latest overlay superblock was made. */
#define MARK_LOST_WRITES 0x800

/* A copy of an entry. Its record points into it. */
struct entry {
        struct slot_view view;
        struct record record;
        struct bytes blob; /* empty where only the start was read */
        void *heap;
        _Alignas(uint64_t) char buffer[RECORD_START_SIZE];
};

#define ENTRY(name)                                                                                          \
        _cleanup_(entry_done) struct entry name;                                                             \
        (name).heap = NULL

static inline void entry_done(struct entry *entry)
{
        if (entry->heap)
                free(TAKE_PTR(entry->heap));
}

static inline enum record_type entry_type(const struct entry *entry)
{
        return entry->view.flags & SLOT_TYPE_MASK;
}

static inline bool type_is_landmark(enum record_type type)
{
        return type == RECORD_IMAGE || type == RECORD_TAG;
}

/* Whether it is whole and not removed. */
static inline bool entry_shows(const struct entry *entry)
{
        return entry->view.state == SLOT_READY && !(entry->view.flags & SLOT_HIDDEN);
}

/* Reading takes no lock. -ENOENT sets no message. These two leave out labels and a mount's path... */
int entry_peek(const lamina_store *store, slot_id id, struct entry *entry);
int entry_find(const lamina_store *store, enum name_space space, const char *keyspace, const char *name,
               struct entry *entry);

/* ...and this one does not. */
int entry_load(const lamina_store *store, slot_id id, struct entry *entry);

/* Steps through the READY entries of a type, removed ones too, from a cursor of 0. As entry_peek(). */
bool entry_next(const lamina_store *store, enum record_type type, uint64_t *cursor, struct entry *entry);

/* The same for the images and tags that refer to `target`, in a time that hardly depends on the layers. */
bool entry_next_landmark(const lamina_store *store, slot_id target, uint32_t *cursor, struct entry *entry);

unsigned entry_marks(const lamina_store *store, slot_id id);
void entry_mark(lamina_store *store, slot_id id, unsigned set, unsigned clear);

int entry_reserve(lamina_store *store, enum operation operation, slot_id *ret);

/* As link_add(), but waits out a removal. -ENOENT and -EINVAL set no message. */
int entry_link(lamina_store *store, slot_id id, unsigned position, slot_id target, bool hidden_too);
void entry_unlink(lamina_store *store, slot_id id, unsigned position);

/*
 * Gives a RESERVED slot its record and flags, and reserves its name. -EEXIST sets no message, and gives in
 * `ret_rival`, which may be NULL, the entry that has the name. A name on its way out is waited for.
 */
int entry_name(lamina_store *store, slot_id id, const struct record *record, unsigned flags,
               slot_id *ret_rival);

/* Writes what the segment has to the disk. */
int entry_save(lamina_store *store, slot_id id);

void entry_publish(lamina_store *store, slot_id id);
void entry_discard(lamina_store *store, slot_id id);

/* Waits to become the owner of a READY entry. -ENOENT sets no message. */
int entry_begin(lamina_store *store, slot_id id, enum operation operation);

/*
 * Replaces the record, which may be NULL to keep it, and the flags, in one durable step. -EEXIST as above.
 * SLOT_HIDDEN frees the name. After a failure the entry is as it was, and the caller still calls entry_end().
 */
int entry_update(lamina_store *store, slot_id id, const struct record *record, unsigned flags);

/* Begins, sets and clears slot flags if that changes them, and ends. */
int entry_change_flags(lamina_store *store, slot_id id, unsigned set, unsigned clear);

/* Gives up ownership, and deletes the entry if nothing keeps it. */
void entry_end(lamina_store *store, slot_id id);
void entry_end_at(lamina_store *store, slot_id id, enum delete_pace pace);

/* Waits until the owner is done, and cleans up after a dead one. `tick` is as for slot_wait(). */
int entry_wait(lamina_store *store, slot_id id, uint64_t limit_usec, int (*tick)(void *userdata),
               void *userdata);

/* Makes sure that the disk has no live record of it. */
int entry_bury(lamina_store *store, slot_id id);

/* For the owner of a READY entry whose last change may be half done: makes all agree with what readers see.
 */
int entry_settle(lamina_store *store, slot_id id);

/* A rebuild starts generations this far above the highest it finds. */
#define GENERATION_STRIDE (UINT64_C(1) << 16)
