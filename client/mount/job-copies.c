/* SPDX-License-Identifier: Apache-2.0 */
#include "mount/job-copies.h"

#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include "common/job-keeper.h"
#include "core/entry.h"
#include "kernel/mount-namespace.h"
#include "kernel/mount-table.h"
#include "shm/client.h"

enum {
        REACHED_OWN_MOUNT = 1,
        FOUND_COPY,
};

struct job {
        const struct record *own; /* the mount of the job's own layer */
        slot_id layer;
        dev_t device;
        char *copy; /* room for a path */
};

/* The table is in the order of mounting, so all that comes before the job's own mount was inherited. */
static int find_copy(const void *userdata, const struct listed_overlay *listed)
{
        const struct job *job = userdata;

        if (mount_table_is_of(listed, job->own->parent, job->own->mount.device))
                return REACHED_OWN_MOUNT;
        if (!mount_table_is_of(listed, job->layer, job->device) || strlen(listed->path) >= PATH_MAX)
                return 0;

        (void) stpcpy(job->copy, listed->path);
        return FOUND_COPY;
}

/* Unless the job has covered it with something else. */
static void detach_copies(void *userdata)
{
        const struct job *job = userdata;
        struct stat st;

        while (mount_table_each(find_copy, job) == FOUND_COPY && lstat(job->copy, &st) == 0 &&
               st.st_dev == job->device && umount2(job->copy, MNT_DETACH | UMOUNT_NOFOLLOW) == 0)
                continue;
}

/* 0 unless the mount is a job's own. */
static pid_t keeper_of(lamina_store *store, slot_id mount)
{
        struct client_view client;
        uint32_t holder;

        return hold_next(store->segment, mount, &(struct hold_cursor){ 0 }, &holder) &&
                               client_describe(store->segment, holder, &client) &&
                               strcmp(client.command, JOB_KEEPER_NAME) == 0 &&
                               !client_probe(store->segment, holder)
                       ? (pid_t) client.pid
                       : 0;
}

void job_copies_detach(lamina_store *store, slot_id layer)
{
        char copy[PATH_MAX];
        struct entry mount;
        struct job job = { &mount.record, layer, slot_note(store->segment, layer, NOTE_LAST_DEVICE), copy };
        KEEP_ERROR();

        for (uint64_t cursor = 0; entry_next(store, RECORD_MOUNT, &cursor, &mount);) {
                pid_t keeper =
                        mount.record.path && mount.record.path[0] ? keeper_of(store, mount.view.id) : 0;

                if (keeper != 0 && mount_table_each_of(keeper, find_copy, &job) == FOUND_COPY)
                        (void) mount_namespace_enter(keeper, detach_copies, &job);
        }
}
