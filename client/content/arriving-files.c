/* SPDX-License-Identifier: Apache-2.0 */
#include "content/arriving-files.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/io.h"
#include "content/shared.h"
#include "dedup/data-files.h"
#include "shm/client.h"
#include "shm/crash.h"
#include "shm/wait.h"
#include "tar/codec.h"

#define CLAIM_USEC (2 * USEC_PER_SEC)

static_assert(sizeof(struct chunked_file) == 72, "the format is fixed");

static int open_member(const lamina_store *store, slot_id id, const char *member, int flags)
{
        const int fd = openat(store->layers_fd, DIRECTORY_PATH(store, id, member),
                              flags | O_CLOEXEC | O_NOFOLLOW, 0600);

        return fd < 0 ? -errno : fd;
}

int arriving_files_create(const lamina_store *store, slot_id id, const struct chunked_contents *contents)
{
        _cleanup_close_ int fd = open_member(store, id, ARRIVING_SOURCES, O_WRONLY | O_CREAT | O_EXCL);
        const int r =
                fd < 0 ? fd : write_all(fd, contents->files, contents->n_files * sizeof(*contents->files));

        return r < 0 ? error_errno(r, "cannot write its list of files") : 0;
}

int arriving_files_open(const lamina_store *store, slot_id id, struct arriving_files **ret)
{
        _cleanup_(arriving_files_freep) struct arriving_files *files = malloc(sizeof(*files));
        char *sources = NULL;
        size_t size = 0;
        int r;

        if (!files)
                return error_oom();

        *files = (struct arriving_files){ store, id, shared_open_data(store, id), .claims_fd = -EBADF };
        if (files->data_fd < 0)
                return files->data_fd;

        r = files->claims_fd = open_member(store, id, ARRIVING_CLAIMS, O_RDWR | O_CREAT);
        if (r >= 0)
                r = file_read(store->layers_fd, DIRECTORY_PATH(store, id, ARRIVING_SOURCES),
                              CHUNKED_FILES_MAX * sizeof(struct chunked_file), &sources, &size);
        if (r < 0)
                return error_errno(r, "cannot read its list of files");

        files->contents.files = (void *) sources;
        files->contents.n_files = size / sizeof(struct chunked_file);
        *ret = TAKE_PTR(files);
        return 0;
}

void arriving_files_freep(struct arriving_files **pointer)
{
        struct arriving_files *files = TAKE_PTR(*pointer);

        if (!files)
                return;

        closep(&files->data_fd);
        closep(&files->claims_fd);
        free(files->contents.files);
        free(files);
}

bool arriving_has(const struct arriving_files *files, uint64_t number)
{
        return faccessat(files->data_fd, DATA_NAME(number), F_OK, AT_EACCESS) == 0;
}

static int give_name(const struct arriving_files *files, uint64_t number, int fd)
{
        if (linkat(fd, "", files->data_fd, DATA_NAME(number), AT_EMPTY_PATH) < 0 && errno != EEXIST)
                return -errno;
        CRASH_POINT("arriving-file-linked");
        return 0;
}

static bool has_crc(int fd, const struct chunked_file *file)
{
        uint8_t buffer[32 << 10];
        uint64_t crc = 0;

        for (uint64_t offset = 0; offset < file->size; offset += sizeof(buffer)) {
                const ssize_t n = pread_all(fd, buffer, sizeof(buffer), offset);

                if (n <= 0)
                        return false;
                crc = sym_crc64_iso_refl(crc, buffer, n);
        }
        return crc == file->crc;
}

/*
 * A job reads the file before any DiffID has shown that its image's author had it. Lists of SHA-256 digests
 * are often public, so the CRC must show that instead.
 */
bool arriving_share(const struct arriving_files *files, const struct stored_files *stored, uint64_t number)
{
        const struct chunked_file *file = &files->contents.files[number - 1];
        _cleanup_close_ int fd = stored ? stored_files_open(stored, &file->digest, file->size) : -ENOENT;

        return fd >= 0 && isal_load() >= 0 && has_crc(fd, file) && give_name(files, number, fd) >= 0;
}

int arriving_begin(const struct arriving_files *files)
{
        const int fd = openat(files->data_fd, ".", O_TMPFILE | O_WRONLY | O_CLOEXEC, 0600);

        return fd < 0 ? error_errno(-errno, "cannot create a file") : fd;
}

/* The import that follows flushes the file, and so finds it on its way to the disk already. */
int arriving_end(const struct arriving_files *files, uint64_t number, int fd, uint64_t written)
{
        const uint64_t size = files->contents.files[number - 1].size;
        int r;

        if (written < size && ftruncate(fd, (off_t) size) < 0)
                return error_errno(-errno, "cannot give a file its size of %" PRIu64 " bytes", size);
        if (size >= WRITEBACK_MIN)
                (void) sync_file_range(fd, 0, 0, SYNC_FILE_RANGE_WRITE);
        CRASH_POINT("arriving-file-written");

        r = give_name(files, number, fd);
        return r < 0 ? error_errno(r, "cannot name a file") : 0;
}

int arriving_link_late(const struct arriving_files *files, uint64_t number, slot_id top)
{
        _cleanup_close_ int fd = directory_open_member(files->store, top, ARRIVING_LATE);
        char layer[17];

        if (fd < 0)
                return fd;

        (void) snprintf(layer, sizeof(layer), "%" PRIx64, files->id);
        if ((mkdirat(fd, layer, 0700) < 0 && errno != EEXIST) ||
            (linkat(files->data_fd, DATA_NAME(number), fd, DATA_PATH(files->id, number) + 1, 0) < 0 &&
             errno != EEXIST))
                return error_errno(-errno, "cannot link a file");
        return 0;
}

struct claim {
        uint64_t since_usec; /* 0 for none */
        client_token holder;
};

static bool is_alive(struct segment *segment, client_token token)
{
        const client_id id = client_of_token(token);

        return id < client_limit(segment) && client_current_token(segment, id) == token &&
               !client_probe(segment, id);
}

bool arriving_is_claimed(const struct arriving_files *files, uint64_t number)
{
        struct claim claim = { 0 };

        (void) pread_all(files->claims_fd, &claim, sizeof(claim), number * sizeof(claim));
        return claim.since_usec != 0 && clock_usec(CLOCK_MONOTONIC) - claim.since_usec < CLAIM_USEC &&
               is_alive(files->store->segment, claim.holder);
}

static void write_claim(const struct arriving_files *files, uint64_t number, uint64_t since_usec)
{
        const struct segment *segment = files->store->segment;
        const struct claim claim = { since_usec, client_current_token(segment, client_self(segment)) };

        (void) pwrite_all(files->claims_fd, &claim, sizeof(claim), number * sizeof(claim));
}

void arriving_claim(const struct arriving_files *files, uint64_t number)
{
        write_claim(files, number, clock_usec(CLOCK_MONOTONIC));
}

void arriving_disclaim(const struct arriving_files *files, uint64_t number)
{
        write_claim(files, number, 0);
}
