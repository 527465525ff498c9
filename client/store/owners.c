/* SPDX-License-Identifier: Apache-2.0 */
#include "store/owners.h"

#include <fcntl.h>
#include <stdio.h>

#include "kernel/host.h"
#include "records/checksum.h"
#include "records/superblock.h"

/* The kernel's limit. */
#define MAP_RANGES_MAX 340

/* The hash of a map's first range, of its first two, and so on. */
struct map_hashes {
        uint32_t items[MAP_RANGES_MAX];
        size_t n;
};

static int hash_map(const char *path, struct map_hashes *ret)
{
        FILE *file = fopen(path, "re");
        uint64_t hash = 0;
        char line[64];

        if (!file)
                return error_errno(-errno, "cannot read %s", path);

        for (ret->n = 0; ret->n < MAP_RANGES_MAX && fgets(line, sizeof(line), file);) {
                uint64_t words[4] = { htole64(hash) };
                char *at = line;

                for (size_t i = 1; i < ELEMENTSOF(words); i++)
                        words[i] = htole64(strtoull(at, &at, 10));
                hash = checksum(words, sizeof(words));
                ret->items[ret->n++] = (uint32_t) hash | 1;
        }
        (void) fclose(file);

        return ret->n > 0 ? 0 : error_set(-EPERM, "this user namespace has no ids yet");
}

static bool starts_with(const struct map_hashes *map, uint32_t hash)
{
        for (size_t i = 0; i < map->n; i++)
                if (map->items[i] == hash)
                        return true;
        return false;
}

static int refuse_root(void)
{
        return error_set(-EPERM,
                         "it is a rootless store, whose files only its user sees with the right owners "
                         "(run this as that user)");
}

int owners_check_user(const lamina_store *store, uid_t table_owner)
{
        _cleanup_close_ int fd = -EBADF;
        struct superblock superblock;

        if (table_owner == 0 || host_is_rootless())
                return 0;

        /* Attaching says what is wrong with a table. */
        fd = openat(store->root_fd, STORE_TABLE, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
        if (fd >= 0 && superblock_read(fd, &superblock) >= 0 && (superblock.flags & SUPERBLOCK_ROOTLESS))
                return refuse_root();
        return 0;
}

int owners_check_maps(const lamina_store *store)
{
        struct map_hashes users, groups;
        struct superblock superblock;
        uint64_t ours;
        int r;

        /* Outside the namespace its user can give no file an owner, and mount nothing. */
        if (!store->rootless || geteuid() != 0)
                return 0;
        if (!host_is_rootless())
                return refuse_root();

        r = hash_map("/proc/self/uid_map", &users);
        if (r >= 0)
                r = hash_map("/proc/self/gid_map", &groups);
        if (r >= 0)
                r = superblock_read(store->table.fd, &superblock);
        if (r < 0)
                return r;

        ours = (uint64_t) users.items[users.n - 1] << 32 | groups.items[groups.n - 1];
        if (superblock.id_map == ours)
                return 0;
        if (superblock.id_map != 0 && !(starts_with(&users, superblock.id_map >> 32) &&
                                        starts_with(&groups, (uint32_t) superblock.id_map)))
                return error_set(-EREMCHG,
                                 "it was written with other subordinate ids, so its files would have "
                                 "the wrong owners (restore your lines in /etc/subuid and "
                                 "/etc/subgid, or use a new store)");

        /* Our shared lock keeps out every writer of the other fields. */
        superblock.id_map = ours;
        return store->read_only ? 0 : superblock_write(store->table.fd, &superblock);
}
