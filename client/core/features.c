/* SPDX-License-Identifier: Apache-2.0 */
#include "core/features.h"

#include <stdio.h>
#include <string.h>

#include "core/lock-holder.h"
#include "records/superblock.h"

#define LINE_SIZE 256

static void fclosep(FILE **file)
{
        if (*file)
                (void) fclose(*file);
}

/* Gives the kernel's name for the lock file, "MAJOR:MINOR:INODE", from our own lock on it. */
static int name_lock_file(const lamina_store *store, char name[static 64])
{
        _cleanup_(fclosep) FILE *file = NULL;
        char line[LINE_SIZE];

        (void) snprintf(line, sizeof(line), "/proc/self/fdinfo/%d", store->lock_fd);
        file = fopen(line, "re");
        while (file && fgets(line, sizeof(line), file))
                if (sscanf(line, "lock: %*s OFDLCK %*s %*s %*s %63s", name) == 1)
                        return 0;
        return error_errno(file ? -ENODATA : -errno, "cannot find this client's lock in /proc");
}

int features_refuse_first_release(const lamina_store *store)
{
        char name[64], wanted[sizeof(name) + 8], line[LINE_SIZE], holders[256];
        _cleanup_(fclosep) FILE *file = NULL;
        int r;

        r = name_lock_file(store, name);
        if (r < 0)
                return r;

        file = fopen("/proc/locks", "re");
        if (!file)
                return error_errno(-errno, "cannot read /proc/locks");

        (void) snprintf(wanted, sizeof(wanted), " %s 0 0\n", name);
        while (fgets(line, sizeof(line), file))
                if (strstr(line, wanted)) {
                        lock_holders_of_lock_file(store, holders, sizeof(holders));
                        return error_set(
                                -EBUSY,
                                "a program that uses Lamina 1.0 has the store open, and would damage it (restart that one among %s)",
                                holders);
                }
        return 0;
}

int features_enable(lamina_store *store, uint32_t feature)
{
        struct superblock superblock = { 0 };
        int r;

        r = features_refuse_first_release(store) ?: superblock_read(store->table.fd, &superblock);
        if (r >= 0 && !(superblock.incompatible & feature)) {
                superblock.incompatible |= feature;
                r = superblock_write(store->table.fd, &superblock);
        }

        /* A client takes its lock before it reads the superblock, so one that has missed the feature shows
         * now. */
        return r < 0 ? r : features_refuse_first_release(store);
}
