/* SPDX-License-Identifier: Apache-2.0 */
#include "checkpoint/stamps.h"

#include <fcntl.h>
#include <string.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "base/io.h"
#include "core/directory.h"
#include "kernel/host.h"
#include "shm/crash.h"

#define STAMPS_VERSION 1
#define STAMPS_SIZE_MAX ((size_t) 1 << 30)

/* In the machine's byte order. The stamps follow. */
struct header {
        uint64_t checksum; /* of the rest of this, seeded with that of the stamps */
        uint64_t version;
        uint64_t parent;
        uint64_t rollbacks;
        uint64_t top;

        /* After a crash a file can have its new time and its old content. */
        struct {
                uint8_t boot_id[16];
                uint64_t filesystem_instance;
        } uptime;
};

static struct stamp hash_after(struct stamp start, const void *data, size_t size)
{
        const XXH128_hash_t tail = XXH3_128bits(data, size);
        const uint64_t both[] = { start.high, start.low, tail.high64, tail.low64 };
        const XXH128_hash_t hash = XXH3_128bits(both, sizeof(both));

        /* No stamp is zeros, which stand for a free place in the table. */
        return (struct stamp){ hash.high64 | UINT64_C(1) << 63, hash.low64 & ~UINT64_C(1) };
}

struct stamp stamp_path(struct stamp directory, const char *name)
{
        return hash_after(directory, name, strlen(name));
}

struct stamp stamp_file(struct stamp path, const struct stat *st)
{
        const uint64_t fields[] = {
                st->st_ino,  st->st_ctim.tv_sec, st->st_ctim.tv_nsec, st->st_mtim.tv_sec, st->st_mtim.tv_nsec,
                st->st_size, st->st_mode,        st->st_nlink,        st->st_uid,         st->st_gid,
        };

        return hash_after(path, fields, sizeof(fields));
}

static bool describe(const lamina_store *store, const struct entry *layer, slot_id top, struct header *ret)
{
        struct stat st;

        *ret = (struct header){ .version = STAMPS_VERSION,
                                .parent = layer->record.parent,
                                .rollbacks = layer->record.rollbacks,
                                .top = top };
        if (fstat(store->layers_fd, &st) < 0 || host_boot_id(ret->uptime.boot_id) < 0)
                return false;

        ret->uptime.filesystem_instance = host_filesystem_instance(st.st_dev);
        return true;
}

static uint64_t checksum_of(const struct header *header, const struct stamp *list, size_t n)
{
        return XXH3_64bits_withSeed(&header->version, sizeof(*header) - sizeof(header->checksum),
                                    XXH3_64bits(list, n * sizeof(*list)));
}

static struct stamp *place_of(const struct stamps *stamps, struct stamp stamp)
{
        size_t at = stamp.high & (stamps->capacity - 1);

        while (stamps->table[at].high != 0 && !stamp_equal(stamps->table[at], stamp))
                at = (at + 1) & (stamps->capacity - 1);
        return &stamps->table[at];
}

void stamps_load(const lamina_store *store, const struct entry *layer, struct stamps *stamps)
{
        _cleanup_free_ char *data = NULL;
        const struct header *header;
        const struct stamp *list;
        struct header now;
        size_t size, n;
        bool restarted;

        if (file_read(store->layers_fd, DIRECTORY_PATH(store, layer->view.id, LAYER_STAMPS), STAMPS_SIZE_MAX,
                      &data, &size) < 0 ||
            size < sizeof(*header) || !describe(store, layer, 0, &now))
                return;

        header = (const void *) data;
        list = (const void *) (header + 1);
        n = (size - sizeof(*header)) / sizeof(*list);
        if (header->checksum != checksum_of(header, list, n) || header->version != now.version ||
            header->parent != now.parent || header->rollbacks != now.rollbacks)
                return;

        for (stamps->capacity = 2; stamps->capacity < 2 * n;)
                stamps->capacity *= 2;
        stamps->table = calloc(stamps->capacity, sizeof(*stamps->table));
        stamps->top = header->top;

        restarted = memcmp(&header->uptime, &now.uptime, sizeof(now.uptime)) != 0;
        for (size_t i = 0; stamps->table && i < n; i++)
                *place_of(stamps, list[i]) = restarted ? stamp_doubted(list[i]) : list[i];
}

void stamps_done(struct stamps *stamps)
{
        free(stamps->table);
        *stamps = (struct stamps){ 0 };
}

enum stamp_state stamps_find(const struct stamps *stamps, struct stamp stamp)
{
        const struct stamp *found = stamps->table ? place_of(stamps, stamp) : NULL;

        if (!found || found->high == 0)
                return STAMP_UNKNOWN;
        return found->low & 1 ? STAMP_DOUBTED : STAMP_TRUSTED;
}

/* In place, so that a kill leaves no other file. What it, or a second writer, has mixed fails the checksum.
 */
void stamps_save(lamina_store *store, const struct entry *layer, slot_id top, const struct stamp *list,
                 size_t n)
{
        _cleanup_close_ int fd = -EBADF;
        struct header header;

        /* A layer in memory may have no directory yet. */
        if ((layer->record.flags & RECORD_MEMORY) &&
            entry_begin(store, layer->view.id, OPERATION_UPDATE) >= 0) {
                (void) directory_make(store, layer->view.id);
                entry_end(store, layer->view.id);
        }

        fd = openat(store->layers_fd, DIRECTORY_PATH(store, layer->view.id, LAYER_STAMPS),
                    O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
        if (fd < 0 || !describe(store, layer, top, &header))
                return;

        header.checksum = checksum_of(&header, list, n);
        if (pwrite_all(fd, list, n * sizeof(*list), sizeof(header)) < 0 ||
            ftruncate(fd, (off_t) (sizeof(header) + n * sizeof(*list))) < 0)
                return;
        CRASH_POINT("stamps-half-written");

        (void) pwrite_all(fd, &header, sizeof(header), 0);
}
