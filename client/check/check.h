/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The steps of a check. Other clients go on meanwhile, so each slot is first looked at without a lock, and
 * what seems wrong then is only a suspicion. The check becomes the slot's owner and looks again, and only
 * what it finds then is reported or mended. So a sound store is checked without holding anyone up.
 */
#pragma once

#include "core/entry.h"

struct check {
        lamina_store *store;
        struct lamina_check_options options;
        struct lamina_check_result result;
        uint64_t reported_usec;

        bool certain;      /* nobody else can change what is being looked at */
        bool suspicious;   /* something seemed wrong while not `certain` */
        bool orphans_stay; /* some directory has no entry, and a record may be all that tells of it */
        slot_id id;        /* these two go into findings */
        const char *subject;
};

enum mending {
        NOT_MENDED,
        MENDED,
        MENDING_FAILED, /* the error message says why */
};

static inline bool check_repairs(const struct check *check)
{
        return check->certain && (check->options.flags & LAMINA_CHECK_REPAIR);
}

/* Makes the call only where the check repairs. */
#define MEND(check, call) (!check_repairs(check) ? NOT_MENDED : (call) < 0 ? MENDING_FAILED : MENDED)

void check_found(struct check *check, const char *type, enum mending mending, const char *format, ...)
        _printf_(4, 5);

/* Reports now and then. -ECANCELED if the caller has had enough. */
int check_progress(struct check *check, const char *step, uint64_t done, uint64_t total);

typedef int (*examine_fn)(struct check *check, const struct entry *entry, void *userdata);

/* Examines a READY entry in the two looks described above. Passes over one that another is working on. */
int check_entry(struct check *check, slot_id id, examine_fn examine, void *userdata);

/* All steps, for a check that has its store and its options. */
int check_store(struct check *check);

/* What each file looks at. */
void check_superblock(struct check *check);
int check_slots(struct check *check);
int check_references(struct check *check, const struct entry *entry, void *userdata);
int check_files(struct check *check, const struct entry *entry, void *userdata);
int check_contents(struct check *check);
int check_mounts(struct check *check);
int check_orphans(struct check *check);
