/* SPDX-License-Identifier: Apache-2.0 */
#include "core/memory-place.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/mount.h>

#include "core/entry.h"

static char *path_of(slot_id id, bool apart, const char *member, char buffer[static DIRECTORY_PATH_SIZE])
{
        (void) snprintf(buffer, DIRECTORY_PATH_SIZE, "%c%" PRIx64 "%s%s%s", apart ? MEMORY_PLACE_PREFIX : 'v',
                        id, apart ? "" : "/" LAYER_MEMORY, member ? "/" : "", member ?: "");
        return buffer;
}

char *memory_place_path(const lamina_store *store, slot_id id, const char *member,
                        char buffer[static DIRECTORY_PATH_SIZE])
{
        return path_of(id, entry_marks(store, id) & MARK_MEMORY_APART, member, buffer);
}

int memory_place_make(lamina_store *store, slot_id id, bool apart)
{
        entry_mark(store, id, MARK_MEMORY | (apart ? MARK_MEMORY_APART : 0), 0);
        return (apart ? 0 : directory_make(store, id))
                       ?: directory_make_member(store, MEMORY_PATH(store, id, NULL), 0700);
}

void memory_place_restore(lamina_store *store, slot_id id)
{
        char place[DIRECTORY_PATH_SIZE];
        const bool apart = faccessat(store->layers_fd, path_of(id, true, NULL, place), F_OK, AT_EACCESS) == 0;

        entry_mark(store, id, MARK_MEMORY | (apart ? MARK_MEMORY_APART : 0), 0);
}

int memory_place_remove(const lamina_store *store, slot_id id)
{
        const char *place = MEMORY_PATH(store, id, NULL);

        (void) umount2(MOUNT_PATH(store, place), MNT_DETACH | UMOUNT_NOFOLLOW);
        if (unlinkat(store->layers_fd, place, AT_REMOVEDIR) < 0 &&
            (entry_marks(store, id) & MARK_MEMORY_APART)) {
                const int r = directory_remove_named(store, place, UINT64_MAX);

                if (r < 0)
                        return r;
        }

        return !(entry_marks(store, id) & MARK_DIRECTORY) ||
               unlinkat(store->layers_fd, DIRECTORY_PATH(store, id, NULL), AT_REMOVEDIR) == 0;
}
