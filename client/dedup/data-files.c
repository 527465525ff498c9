/* SPDX-License-Identifier: Apache-2.0 */
#include "dedup/data-files.h"

#include <endian.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/uio.h>

#include "base/digest.h"
#include "base/error.h"
#include "base/io.h"
#include "dedup/relatives.h"
#include "dedup/same-bytes.h"
#include "records/format.h"
#include "shm/crash.h"

#define DISK_BLOCK 4096
#define WRITEBACK_MIN (64 << 10) /* smaller files are cheaper to leave to the one flush at the end */
#define ATTEMPTS_MAX 8           /* donors that are tried for one file */

#define READ_AHEAD_FILES 128

/* A larger file is compared as it comes with a relative's of its size. Failing that it is written before its
 * key is known, and dropped again if it has a donor. */
#define BUFFERED_MAX (2 << 20)

/* So that a file of terabytes of holes costs no time. Its key is then not that of its SHA-256. */
#define HASHED_HOLES_MAX (64 << 20)

enum origin {
        ORIGIN_WRITTEN,
        ORIGIN_OURS, /* a link to another file of this layer */
        ORIGIN_THEIRS,
        ORIGIN_PROMISED, /* not there yet */
        ORIGIN_REPEAT,   /* another thread added an equal file at the same time, and was done first */
        ORIGIN_MOVED,    /* has just become theirs, and our links to it have yet to follow */
};

/* A file that is not known to have a donor yet. Its bytes are in memory, or else in `fd`. */
struct content {
        struct data_files *files;
        uint64_t number;
        struct file_row row;
        const char *bytes;
        int fd;
        unsigned n_attempts;
        uint32_t ours;        /* our own file with its key, when that was looked for */
        uint64_t donor_layer; /* that it was linked to */
};

struct data_files {
        struct donor_index index;
        struct donors *donors;
        struct relatives relatives;
        uint64_t layer;
        int data_fd, dir_fd;
        bool will_flush;

        /* The file that comes piece by piece. */
        struct content piecemeal;
        struct hasher *hasher;
        uint64_t taken, written, holes;
        char *buffer;
        struct known_file model; /* a relative's file that it equals so far, */
        int model_fd;            /* unless this is negative */

        pthread_mutex_t mutex; /* guards all below */
        struct buffer rows, origins;
        uint32_t *by_key; /* a hash table of our own files' numbers */
        size_t n_slots, n_keys;
        struct donor last_uncached;
        uint64_t read_ahead_end; /* the files of its layer before this number have been asked for */
};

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

static int open_donor(const struct data_files *files, uint64_t layer, uint64_t number)
{
        return openat(files->data_fd, DATA_PATH(layer, number) + 1,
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
                _cleanup_close_ int next = open_donor(files, donor->layer, number);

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
        _cleanup_close_ int fd = -EBADF;

        if (content->n_attempts++ == ATTEMPTS_MAX)
                return -ENOENT;

        fd = open_donor(files, donor->layer, donor->number);
        if (fd < 0)
                return 0;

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

static enum origin share(struct content *content, const struct digest *digest)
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

static int create(const struct content *content)
{
        const int fd = openat(content->files->dir_fd, DATA_NAME(content->number),
                              O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

        return fd < 0 ? error_errno(-errno, "cannot create it") : fd;
}

static int complete(const struct content *content, int fd, uint64_t written)
{
        if (written < content->row.size && ftruncate(fd, (off_t) content->row.size) < 0)
                return error_errno(-errno, "cannot give it its size of %" PRIu64 " bytes", content->row.size);
        return 0;
}

/* `fd` has the same content as the file, if it is not the file itself. */
static int settle(struct content *content, int fd, enum origin origin)
{
        struct stat st;

        content->row.bytes = roundup(content->row.size, DISK_BLOCK);
        if (content->row.size >= HOLE_UNIT &&
            fstatat(content->files->dir_fd, DATA_NAME(content->number), &st, 0) == 0)
                content->row.bytes = MIN(content->row.bytes, (uint64_t) st.st_blocks * 512);

        if (origin == ORIGIN_WRITTEN && content->files->will_flush && content->row.size >= WRITEBACK_MIN)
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
                return settle(&content, -EBADF, origin);

        r = digest_compute(bytes, size, &digest);
        if (r < 0)
                return r;

        origin = share(&content, &digest);
        if (origin == ORIGIN_WRITTEN) {
                fd = create(&content);
                if (fd < 0)
                        return fd;

                r = pwrite_sparsely(fd, bytes, size, 0, &written);
                r = r < 0 ? error_errno(r, "cannot write it") : complete(&content, fd, written);
        }
        return r < 0 ? r : settle(&content, fd, origin);
}

int data_files_promise(struct data_files *files, uint64_t number, const struct digest *digest, uint64_t size)
{
        const struct content content = { files, number,
                                         .row = { donor_key(digest), size, roundup(size, DISK_BLOCK) } };

        return note(&content, ORIGIN_PROMISED);
}

static int begin_writing(struct data_files *files)
{
        files->taken = 0;
        files->piecemeal.fd = create(&files->piecemeal);
        return files->piecemeal.fd < 0 ? files->piecemeal.fd : hasher_new(&files->hasher);
}

static bool open_model(struct data_files *files, uint64_t size)
{
        _cleanup_close_ int fd = -EBADF;

        if (relatives_find(&files->relatives, size, NULL, &files->model))
                fd = open_donor(files, files->model.donor.layer, files->model.donor.number);
        if (fd >= 0 && same_size(fd, size))
                files->model_fd = TAKE_FD(fd);
        return files->model_fd >= 0;
}

int data_files_begin(struct data_files *files, uint64_t number, uint64_t size)
{
        struct content *content = &files->piecemeal;

        closep(&content->fd);
        closep(&files->model_fd);
        hasher_freep(&files->hasher);
        *content = (struct content){ files, number, .row.size = size, .fd = -EBADF };
        files->taken = files->written = files->holes = 0;
        return size <= BUFFERED_MAX || open_model(files, size) ? 0 : begin_writing(files);
}

static void take_hole(struct data_files *files, uint64_t end)
{
        static const char zeros[DISK_BLOCK];
        const uint64_t size = end - files->taken;

        files->holes += size;
        if (!files->hasher)
                memset(files->buffer + files->taken, 0, size);
        else if (files->holes > HASHED_HOLES_MAX && size > 0)
                hasher_update(files->hasher, &(uint64_t){ htole64(end) }, sizeof(end));
        else
                for (uint64_t done = 0; done < size; done += sizeof(zeros))
                        hasher_update(files->hasher, zeros, MIN(size - done, sizeof(zeros)));
        files->taken = end;
}

static int take_data(struct data_files *files, const void *data, size_t size, uint64_t offset)
{
        int r;

        take_hole(files, offset);
        files->taken += size;
        if (!files->hasher) {
                memcpy(files->buffer + offset, data, size);
                return 0;
        }

        hasher_update(files->hasher, data, size);
        r = pwrite_sparsely(files->piecemeal.fd, data, size, offset, &files->written);
        return r < 0 ? error_errno(r, "cannot write it") : 0;
}

/* Writes the file after all. What it has had so far is only in the model. */
static int leave_model(struct data_files *files)
{
        _cleanup_close_ int fd = TAKE_FD(files->model_fd);
        const uint64_t end = files->taken;
        int r = begin_writing(files);

        while (r >= 0 && files->taken < end) {
                const ssize_t wanted = MIN(end - files->taken, BUFFERED_MAX);
                const ssize_t n = pread_all(fd, files->buffer, wanted, files->taken);

                r = n == wanted ? take_data(files, files->buffer, n, files->taken)
                                : error_errno(n < 0 ? (int) n : -EIO,
                                              "cannot copy its start from another layer's file");
        }
        return r;
}

int data_files_write(struct data_files *files, const void *data, size_t size, uint64_t offset)
{
        if (files->model_fd < 0)
                return take_data(files, data, size, offset);
        if (offset != files->taken || !same_bytes(files->model_fd, offset, data, size))
                return leave_model(files) ?: take_data(files, data, size, offset);

        files->taken += size;
        return 0;
}

static bool link_model(struct data_files *files, uint64_t checksum)
{
        struct content *content = &files->piecemeal;

        content->row.key = files->model.donor.key;
        return files->taken == content->row.size && checksum != 0 && checksum == files->model.checksum &&
               linkat(files->model_fd, "", files->dir_fd, DATA_NAME(content->number), AT_EMPTY_PATH) == 0;
}

int data_files_end(struct data_files *files, uint64_t checksum)
{
        struct content *content = &files->piecemeal;
        struct digest digest;
        int r;

        if (files->model_fd >= 0) {
                if (link_model(files, checksum))
                        return settle(content, -EBADF, ORIGIN_THEIRS);

                r = leave_model(files);
                if (r < 0)
                        return r;
        }

        take_hole(files, content->row.size);
        if (!files->hasher)
                return data_files_add(files, content->number, files->buffer, content->row.size, checksum);

        r = complete(content, content->fd, files->written) ?: hasher_finish(files->hasher, &digest);
        if (r < 0)
                return r;

        r = settle(content, content->fd, share(content, &digest));
        closep(&content->fd);
        return r;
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
                          files->will_flush, &(struct donors_follower){ files->donors, share_news, files });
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

int data_files_new(const struct donor_index *index, uint64_t layer, bool will_flush, struct data_files **ret)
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
                .will_flush = will_flush,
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
