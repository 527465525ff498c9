/* SPDX-License-Identifier: Apache-2.0 */
#include "store/last-use.h"

#include <endian.h>
#include <fcntl.h>

#include "base/io.h"
#include "shm/wait.h"

/* All creates on one base touch it. This keeps them from writing its cache line, and the file, each time. */
#define RESOLUTION_USEC 1000

static int file_of(lamina_store *store)
{
        int fd;

        pthread_mutex_lock(&store->mutex);
        if (store->last_use_fd < 0)
                store->last_use_fd =
                        openat(store->root_fd, STORE_LAST_USE, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
        fd = store->last_use_fd;
        pthread_mutex_unlock(&store->mutex);
        return fd;
}

void last_use_touch(lamina_store *store, slot_id id, bool durable_too)
{
        uint64_t now = clock_usec(CLOCK_REALTIME);
        struct last_use row = { htole64(id), htole64(now) };

        if (now - slot_note(store->segment, id, NOTE_USED_USEC) < RESOLUTION_USEC)
                return;

        slot_set_note(store->segment, id, NOTE_USED_USEC, now);
        if (durable_too)
                (void) pwrite_all(file_of(store), &row, sizeof(row), slot_id_index(id) * sizeof(row));
}

void last_use_restore(lamina_store *store)
{
        _cleanup_close_ int fd = openat(store->root_fd, STORE_LAST_USE, O_RDONLY | O_CLOEXEC);
        struct last_use rows[1024];
        struct slot_view view;
        ssize_t size;

        for (uint64_t offset = 0; (size = pread_all(fd, rows, sizeof(rows), offset)) > 0; offset += size)
                for (size_t i = 0; i < size / sizeof(rows[0]); i++) {
                        slot_id id = le64toh(rows[i].id);

                        if (slot_peek(store->segment, slot_id_index(id), &view) >= 0 && view.id == id)
                                slot_set_note(store->segment, id, NOTE_USED_USEC, le64toh(rows[i].usec));
                }
}
