/* SPDX-License-Identifier: Apache-2.0 */
#include "dedup/data-files.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/uio.h>

#include "base/digest.h"
#include "base/error.h"
#include "base/io.h"
#include "dedup/data-files-private.h"
#include "dedup/same-bytes.h"
#include "records/format.h"
#include "shm/crash.h"

#define ATTEMPTS_MAX 8 /* donors that are tried for one file */

#define READ_AHEAD_FILES 128

char *data_path(uint64_t layer, uint64_t number, char buffer[static DATA_PATH_SIZE])
{
        (void) snprintf(buffer, DATA_PATH_SIZE, "/%" PRIx64 "/%" PRIu64, layer, number);
        return buffer;
}

static struct file_row *row_of(const struct data_files *files, uint64_t number)
{
        return (struct file_row *) files->rows.data + (number - 1);
}

static uint32_t *slot_of(const struct data_files *files, uint64_t key)
{
        size_t i = key % files->n_slots;

        while (files->by_key[i] != 0 && row_of(files, files->by_key[i])->key != key)
                i = (i + 1) % files->n_slots;
        return &files->by_key[i];
}

static bool grow_table(struct data_files *files)
{
        uint32_t *larger = calloc(2 * files->n_slots + 1, sizeof(*larger)), *old = files->by_key;
        const size_t n_old = files->n_slots;

        if (!larger)
                return false;

        files->by_key = larger;
        files->n_slots = 2 * n_old + 1;
        for (size_t i = 0; i < n_old; i++)
                if (old[i] != 0)
                        *slot_of(files, row_of(files, old[i])->key) = old[i];
        free(old);
        return true;
}

static int note_locked(struct data_files *files, const struct content *content, enum origin origin)
{
        const size_t missing = content->number - MIN(content->number, files->origins.size);
        uint32_t *slot;

        if (!buffer_extend(&files->origins, missing) ||
            !buffer_extend(&files->rows, missing * sizeof(struct file_row)) ||
            (files->n_keys >= files->n_slots / 2 && !grow_table(files)))
                return error_oom();

        *row_of(files, content->number) = content->row;
        files->origins.data[content->number - 1] = (char) origin;
        if (origin == ORIGIN_OURS)
                return 0;

        /* Others may be links to the file in the slot, so it stays there unless it has failed as a donor. */
        slot = slot_of(files, content->row.key);
        if (*slot != content->ours && origin != ORIGIN_PROMISED) {
                files->origins.data[content->number - 1] = ORIGIN_REPEAT;
                return 0;
        }

        files->n_keys += *slot == 0;
        *slot = content->number;
        return 0;
}

static int note(const struct content *content, enum origin origin)
{
        struct data_files *files = content->files;
        int r;

        pthread_mutex_lock(&files->mutex);
        r = note_locked(files, content, origin);
        pthread_mutex_unlock(&files->mutex);
        return r;
}

static bool is_equal(const struct content *content, int fd)
{
        return same_size(fd, content->row.size) &&
               (content->bytes ? same_bytes(fd, 0, content->bytes, content->row.size)
                               : same_files(fd, content->fd, content->row.size));
}

int data_file_open(int data_fd, uint64_t layer, uint64_t number)
{
        return openat(data_fd, DATA_PATH(layer, number) + 1,
                      O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK | O_NOATIME);
}

/*
 * A rebuild has its files in the order of its donors. Reading those one by one would wait for the disk each
 * time, so once two neighbours were not in the cache, the files that follow are asked for in advance.
 */
static void read_ahead(struct data_files *files, const struct donor *donor, int fd)
{
        uint64_t number = 0, end = 0;
        char byte;

        if (preadv2(fd, &(struct iovec){ &byte, 1 }, 1, 0, RWF_NOWAIT) >= 0 || errno != EAGAIN)
                return;
        (void) posix_fadvise(fd, 0, BUFFERED_MAX, POSIX_FADV_WILLNEED);

        pthread_mutex_lock(&files->mutex);
        if (donor->layer != files->last_uncached.layer)
                files->read_ahead_end = 0;
        else if (donor->number < files->last_uncached.number + 2 * READ_AHEAD_FILES) {
                number = MAX(files->read_ahead_end, donor->number + UINT64_C(1));
                end = files->read_ahead_end = MAX(number, donor->number + (uint64_t) READ_AHEAD_FILES);
        }
        files->last_uncached = *donor;
        pthread_mutex_unlock(&files->mutex);

        for (; number < end; number++) {
                _cleanup_close_ int next = data_file_open(files->data_fd, donor->layer, number);

                if (next >= 0)
                        (void) posix_fadvise(next, 0, BUFFERED_MAX, POSIX_FADV_WILLNEED);
        }
}

int data_file_replace(int fd, int scratch_fd, int dir_fd, const char *name)
{
        static const char scratch[] = "new";
        int r;

        if (linkat(fd, "", scratch_fd, scratch, AT_EMPTY_PATH) < 0)
                return -errno;
        CRASH_POINT("data-file-linked");

        /* Where both names are of one inode already, the rename leaves both. */
        r = renameat(scratch_fd, scratch, dir_fd, name) < 0 ? -errno : 0;
        (void) unlinkat(scratch_fd, scratch, 0);
        return r;
}

/*
 * Returns 1 if the content is now a link to the donor. The link is made by descriptor, so it is to the very
 * inode that was compared, and fails if that has lost its last name, or has all the names that it can have.
 */
static int try_donor(void *userdata, const struct donor *donor)
{
        struct content *content = userdata;
        const struct data_files *files = content->files;
        const char *name = DATA_NAME(content->number);
        _cleanup_close_ int fd = data_file_open(files->data_fd, donor->layer, donor->number);

        /* One that was only promised is no attempt, or a few streamed layers would hide the real one. */
        if (fd < 0)
                return 0;
        if (content->n_attempts++ == ATTEMPTS_MAX)
                return -ENOENT;

        read_ahead(content->files, donor, fd);
        if (!is_equal(content, fd))
                return 0;

        content->donor_layer = donor->layer;
        return (content->bytes ? linkat(fd, "", files->dir_fd, name, AT_EMPTY_PATH)
                               : data_file_replace(fd, files->dir_fd, files->dir_fd, name)) == 0;
}

static bool share_ours(struct content *content)
{
        struct data_files *files = content->files;

        pthread_mutex_lock(&files->mutex);
        content->ours = *slot_of(files, content->row.key);
        pthread_mutex_unlock(&files->mutex);

        return content->ours != 0 &&
               try_donor(content, &(struct donor){ .layer = files->layer, .number = content->ours }) > 0;
}

enum origin data_file_share(struct content *content, const struct digest *digest)
{
        struct data_files *files = content->files;

        content->row.key = donor_key(digest);
        if (share_ours(content))
                return ORIGIN_OURS;
        if (donors_find(files->donors, content->row.key, try_donor, content) <= 0)
                return ORIGIN_WRITTEN;

        relatives_count(&files->relatives, &files->index, content->donor_layer);
        return ORIGIN_THEIRS;
}

/* Equal bytes have an equal key. The checksum shows that the donor still has those that its key is of. */
static enum origin share_unhashed(struct content *content, uint64_t checksum)
{
        struct known_file known;

        if (checksum == 0 ||
            !relatives_find(&content->files->relatives, content->row.size, &checksum, &known))
                return ORIGIN_WRITTEN;

        content->row.key = known.donor.key;
        return share_ours(content)                    ? ORIGIN_OURS
               : try_donor(content, &known.donor) > 0 ? ORIGIN_THEIRS
                                                      : ORIGIN_WRITTEN;
}

int data_file_create(const struct content *content)
{
        const int fd = openat(content->files->dir_fd, DATA_NAME(content->number),
                              O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

        return fd < 0 ? error_errno(-errno, "cannot create it") : fd;
}

int data_file_complete(const struct content *content, int fd, uint64_t written)
{
        if (written < content->row.size && ftruncate(fd, (off_t) content->row.size) < 0)
                return error_errno(-errno, "cannot give it its size of %" PRIu64 " bytes", content->row.size);
        return 0;
}

int data_file_settle(struct content *content, int fd, enum origin origin)
{
        struct stat st;

        content->row.bytes = roundup(content->row.size, DISK_BLOCK);
        if (content->row.size >= HOLE_UNIT &&
            fstatat(content->files->dir_fd, DATA_NAME(content->number), &st, 0) == 0)
                content->row.bytes = MIN(content->row.bytes, (uint64_t) st.st_blocks * 512);

        if (origin == ORIGIN_WRITTEN && content->files->options.will_flush &&
            content->row.size >= WRITEBACK_MIN)
                (void) sync_file_range(fd, 0, 0, SYNC_FILE_RANGE_WRITE);
        return note(content, origin);
}

int data_files_add(struct data_files *files, uint64_t number, const void *bytes, size_t size,
                   uint64_t checksum)
{
        struct content content = { files, number, .row.size = size, .bytes = bytes, .fd = -EBADF };
        _cleanup_close_ int fd = -EBADF;
        struct digest digest;
        uint64_t written = 0;
        enum origin origin;
        int r;

        origin = share_unhashed(&content, checksum);
        if (origin != ORIGIN_WRITTEN)
                return data_file_settle(&content, -EBADF, origin);

        r = digest_compute(bytes, size, &digest);
        if (r < 0)
                return r;

        origin = data_file_share(&content, &digest);
        if (origin == ORIGIN_WRITTEN) {
                fd = data_file_create(&content);
                if (fd < 0)
                        return fd;

                r = pwrite_sparsely(fd, bytes, size, 0, &written);
                r = r < 0 ? error_errno(r, "cannot write it") : data_file_complete(&content, fd, written);
        }
        return r < 0 ? r : data_file_settle(&content, fd, origin);
}

int data_files_promise(struct data_files *files, uint64_t number, const struct digest *digest, uint64_t size)
{
        const struct content content = { files, number,
                                         .row = { donor_key(digest), size, roundup(size, DISK_BLOCK) } };

        return note(&content, ORIGIN_PROMISED);
}

static int note_any(void *userdata, const struct donor *donor)
{
        (void) userdata, (void) donor;
        return 1;
}

/* Replaces a file that we have by a link: to one of `donors`, or without those to our own with its key. */
static bool share_late(struct data_files *files, uint64_t number, struct donors *donors)
{
        _cleanup_close_ int fd = openat(files->dir_fd, DATA_NAME(number), O_RDONLY | O_CLOEXEC | O_NOATIME);
        struct content content = { files, number, .row = *row_of(files, number), .fd = fd };

        return fd >= 0 && (donors ? donors_find(donors, content.row.key, try_donor, &content) > 0
                                  : share_ours(&content));
}

/* Layers are unpacked at once, so a donor may have come too late. */
static void share_news(void *userdata, struct donors *news)
{
        struct data_files *files = userdata;
        char *origins = files->origins.data;

        for (uint64_t number = 1; number <= files->origins.size; number++) {
                const uint64_t key = row_of(files, number)->key;

                if (origins[number - 1] == ORIGIN_WRITTEN && *slot_of(files, key) == number &&
                    donors_find(news, key, note_any, NULL) && share_late(files, number, news))
                        origins[number - 1] = ORIGIN_MOVED;
        }

        for (uint64_t number = 1; number <= files->origins.size; number++)
                if (origins[number - 1] == ORIGIN_OURS &&
                    origins[*slot_of(files, row_of(files, number)->key) - 1] == ORIGIN_MOVED)
                        (void) share_late(files, number, NULL);

        for (size_t i = 0; i < files->origins.size; i++)
                if (origins[i] == ORIGIN_MOVED)
                        origins[i] = ORIGIN_THEIRS;
}

int data_files_offer(struct data_files *files)
{
        if (files->origins.size == 0)
                return 0;
        return donors_add(&files->index, files->layer, row_of(files, 1), files->origins.size,
                          files->options.will_flush,
                          &(struct donors_follower){ files->donors, share_news, files, files->dir_fd });
}

uint64_t data_files_size(const struct data_files *files, uint64_t number)
{
        return number > 0 ? row_of(files, number)->size : 0;
}

int data_files_finish(struct data_files *files, int dir_fd, const char *table, uint64_t *ret_bytes)
{
        const size_t n_files = files->origins.size;
        char *origins = files->origins.data;
        struct stat st;

        *ret_bytes = 0;
        for (uint64_t number = 1; number <= n_files; number++) {
                if (origins[number - 1] == ORIGIN_REPEAT)
                        origins[number - 1] = share_late(files, number, NULL) ? ORIGIN_OURS : ORIGIN_WRITTEN;
                if (origins[number - 1] == ORIGIN_WRITTEN || origins[number - 1] == ORIGIN_THEIRS)
                        *ret_bytes += row_of(files, number)->bytes;
        }

        if (fstat(files->dir_fd, &st) == 0)
                *ret_bytes += (uint64_t) st.st_blocks * 512;
        return file_table_write(dir_fd, table, (const void *) files->rows.data, n_files);
}

int data_files_new(const struct donor_index *index, uint64_t layer, const struct data_files_options *options,
                   struct data_files **ret)
{
        _cleanup_(data_files_freep) struct data_files *files = malloc(sizeof(*files));
        char name[17];

        if (!files)
                return error_oom();

        *files = (struct data_files){
                .index = *index,
                .layer = layer,
                .data_fd = directory_open(index->root_fd, STORE_DATA),
                .dir_fd = -EBADF,
                .options = *options,
                .relatives.mutex = PTHREAD_MUTEX_INITIALIZER,
                .piecemeal.fd = -EBADF,
                .model_fd = -EBADF,
                .buffer = malloc(BUFFERED_MAX),
                .mutex = PTHREAD_MUTEX_INITIALIZER,
        };
        if (files->data_fd < 0)
                return error_errno(files->data_fd, "cannot open the store's directory \"" STORE_DATA "\"");
        if (!files->buffer || !grow_table(files) || donors_open(index, &files->donors) < 0)
                return error_oom();

        (void) snprintf(name, sizeof(name), "%" PRIx64, layer);
        files->dir_fd =
                mkdirat(files->data_fd, name, 0700) < 0 ? -errno : directory_open(files->data_fd, name);
        if (files->dir_fd < 0)
                return error_errno(files->dir_fd, "cannot create the directory for its data files");
        CRASH_POINT("data-directory-made");

        *ret = TAKE_PTR(files);
        return 0;
}

void data_files_freep(struct data_files **pointer)
{
        struct data_files *files = TAKE_PTR(*pointer);

        if (!files)
                return;

        donors_freep(&files->donors);
        hasher_freep(&files->hasher);
        relatives_done(&files->relatives);
        closep(&files->piecemeal.fd);
        closep(&files->model_fd);
        closep(&files->dir_fd);
        closep(&files->data_fd);
        buffer_free(&files->rows);
        buffer_free(&files->origins);
        free(files->by_key);
        free(files->buffer);
        free(files);
}
