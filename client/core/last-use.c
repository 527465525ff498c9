/* SPDX-License-Identifier: Apache-2.0 */
#include "core/last-use.h"

#include <endian.h>
#include <fcntl.h>
#include <sys/param.h>

#include "base/io.h"
#include "common/closed-stdio.h"
#include "core/settings.h"
#include "shm/wait.h"

/* All creates on one base touch it. This keeps them from writing its cache line, and the file, each time. */
#define RESOLUTION_USEC 1000

static int file_of(lamina_store *store)
{
        int fd;

        pthread_mutex_lock(&store->mutex);
        if (store->last_use_fd < 0) {
                GUARD_STDIO();
                store->last_use_fd = stdio_move_above(
                        openat(store->root_fd, STORE_LAST_USE, O_WRONLY | O_CREAT | O_CLOEXEC, 0600));
        }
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

/* One word: the monotonic millisecond of the last pull, above the count. */
#define EXPECTED_BITS 16
#define EXPECTED_MAX ((UINT64_C(1) << EXPECTED_BITS) - 1)

static uint64_t time_left(uint64_t word, uint64_t grace_usec)
{
        uint64_t age = clock_host_usec() - (word >> EXPECTED_BITS) * 1000;

        return (word & EXPECTED_MAX) && age < grace_usec ? grace_usec - age : 0;
}

void last_use_expect(lamina_store *store, slot_id id)
{
        uint64_t word = slot_note(store->segment, id, NOTE_EXPECTED), settings[N_SETTINGS], next;

        (void) settings_load(store, settings);

        /* Creates that have not come in time are not waited for again. */
        do {
                uint64_t count =
                        time_left(word, settings[SETTING_PULL_GRACE_USEC]) > 0 ? word & EXPECTED_MAX : 0;

                next = clock_host_usec() / 1000 << EXPECTED_BITS | MIN(count + 1, EXPECTED_MAX);
        } while (!slot_swap_note(store->segment, id, NOTE_EXPECTED, &word, next));
}

void last_use_fulfil(lamina_store *store, slot_id id)
{
        uint64_t word = slot_note(store->segment, id, NOTE_EXPECTED);

        while ((word & EXPECTED_MAX) && !slot_swap_note(store->segment, id, NOTE_EXPECTED, &word, word - 1))
                continue;
}

bool last_use_is_expected(const lamina_store *store, slot_id id, uint64_t grace_usec)
{
        return time_left(slot_note(store->segment, id, NOTE_EXPECTED), grace_usec) > 0;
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
