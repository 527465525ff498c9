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
#include "records/format.h"
#include "shm/crash.h"

#define DISK_BLOCK 4096
#define COMPARE_SIZE (32 << 10)
#define WRITEBACK_MIN (64 << 10) /* smaller files are cheaper to leave to the one flush at the end */
#define ATTEMPTS_MAX 8           /* donors that are tried for one file */

#define READ_AHEAD_FILES 128

/* A larger file is written before its key is known, and dropped again if it has a donor. */
#define BUFFERED_MAX (2 << 20)

/* So that a file of terabytes of holes costs no time. Its key is then not that of its SHA-256. */
#define HASHED_HOLES_MAX (64 << 20)

enum origin {
        ORIGIN_WRITTEN,
        ORIGIN_OURS, /* a link to another file of this layer */
        ORIGIN_THEIRS,
        ORIGIN_PROMISED, /* not there yet */
};

/* A file that is not known to have a donor yet. Its bytes are in memory, or else in `fd`. */
struct content {
        struct data_files *files;
        uint64_t number;
        struct file_row row;
        const char *bytes;
        int fd;
        unsigned n_attempts;
};

struct data_files {
        struct donor_index index;
        struct donors *donors;
        uint64_t layer;
        int data_fd, dir_fd;
        bool will_flush;

        /* The file that comes piece by piece. */
        struct content piecemeal;
        struct hasher *hasher;
        uint64_t taken, written, holes;
        char *buffer;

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

        slot = slot_of(files, content->row.key);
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

/* The first offset from `offset` on at which the file has data, or `size`. */
static uint64_t skip_hole(int fd, uint64_t offset, uint64_t size)
{
        const off_t start = lseek(fd, (off_t) offset, SEEK_DATA);

        return start >= 0 ? (uint64_t) start : errno == ENXIO ? size : offset;
}

static bool is_equal(const struct content *content, int fd)
{
        char theirs[COMPARE_SIZE], ours[COMPARE_SIZE];
        bool zeros = false;
        struct stat st;

        if (fstat(fd, &st) < 0 || !S_ISREG(st.st_mode) || (uint64_t) st.st_size != content->row.size)
                return false;

        for (uint64_t offset = 0; offset < content->row.size; offset += COMPARE_SIZE) {
                ssize_t n;

                if (zeros) {
                        const uint64_t start = skip_hole(fd, offset, content->row.size);

                        offset = MIN(skip_hole(content->fd, offset, content->row.size),
                                     MIN(start, content->row.size));
                }

                n = MIN(content->row.size - offset, COMPARE_SIZE);
                if (pread_all(fd, theirs, n, offset) != n ||
                    (!content->bytes && pread_all(content->fd, ours, n, offset) != n) ||
                    memcmp(theirs, content->bytes ? content->bytes + offset : ours, n) != 0)
                        return false;
                zeros = !content->bytes && is_zeros(ours, n);
        }
        return true;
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
        return (content->bytes ? linkat(fd, "", files->dir_fd, name, AT_EMPTY_PATH)
                               : data_file_replace(fd, files->dir_fd, files->dir_fd, name)) == 0;
}

static enum origin share(struct content *content, const struct donors *donors)
{
        struct data_files *files = content->files;
        struct donor ours = { .layer = files->layer };

        pthread_mutex_lock(&files->mutex);
        ours.number = *slot_of(files, content->row.key);
        pthread_mutex_unlock(&files->mutex);

        if (ours.number != 0 && ours.number != content->number && try_donor(content, &ours) > 0)
                return ORIGIN_OURS;
        return donors && donors_find(donors, content->row.key, try_donor, content) > 0 ? ORIGIN_THEIRS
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

int data_files_add(struct data_files *files, uint64_t number, const void *bytes, size_t size)
{
        struct content content = { files, number, .row.size = size, .bytes = bytes, .fd = -EBADF };
        _cleanup_close_ int fd = -EBADF;
        struct digest digest;
        uint64_t written = 0;
        enum origin origin;
        int r;

        r = digest_compute(bytes, size, &digest);
        if (r < 0)
                return r;

        content.row.key = donor_key(&digest);
        origin = share(&content, files->donors);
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

int data_files_begin(struct data_files *files, uint64_t number, uint64_t size)
{
        struct content *content = &files->piecemeal;

        closep(&content->fd);
        hasher_freep(&files->hasher);
        *content = (struct content){ files, number, .row.size = size, .fd = -EBADF };
        files->taken = files->written = files->holes = 0;
        if (size <= BUFFERED_MAX)
                return 0;

        content->fd = create(content);
        return content->fd < 0 ? content->fd : hasher_new(&files->hasher);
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

int data_files_write(struct data_files *files, const void *data, size_t size, uint64_t offset)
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

int data_files_end(struct data_files *files)
{
        struct content *content = &files->piecemeal;
        struct digest digest;
        int r;

        take_hole(files, content->row.size);
        if (!files->hasher)
                return data_files_add(files, content->number, files->buffer, content->row.size);

        r = complete(content, content->fd, files->written) ?: hasher_finish(files->hasher, &digest);
        if (r < 0)
                return r;

        content->row.key = donor_key(&digest);
        r = settle(content, content->fd, share(content, files->donors));
        closep(&content->fd);
        return r;
}

static int note_any(void *userdata, const struct donor *donor)
{
        (void) userdata, (void) donor;
        return 1;
}

/*
 * An image's layers are unpacked at once, and a layer's small files by two threads, so a donor may have come
 * too late. Of our own equal files, the one in the hash table is the donor for the rest.
 */
static void share_late(struct data_files *files, uint64_t number, const struct donors *news)
{
        const struct file_row row = *row_of(files, number);
        struct content content = { files, number, .row = row };
        enum origin origin;

        if (*slot_of(files, row.key) == number && !(news && donors_find(news, row.key, note_any, NULL)))
                return;

        content.fd = openat(files->dir_fd, DATA_NAME(number), O_RDONLY | O_CLOEXEC | O_NOATIME);
        origin = content.fd < 0 ? ORIGIN_WRITTEN : share(&content, news);
        if (origin != ORIGIN_WRITTEN)
                files->origins.data[number - 1] = (char) origin;
        closep(&content.fd);
}

uint64_t data_files_size(const struct data_files *files, uint64_t number)
{
        return number > 0 ? row_of(files, number)->size : 0;
}

int data_files_finish(struct data_files *files, int dir_fd, const char *table, uint64_t *ret_bytes)
{
        _cleanup_(donors_freep) struct donors *news = NULL;
        const size_t n_files = files->origins.size;
        struct stat st;

        if (donors_open(&files->index, &news) < 0)
                return error_oom();
        if (!donors_have_news(news, files->donors))
                donors_freep(&news);

        /* The donors among our own files go first, so that the rest follow them. */
        for (uint64_t number = 1; news && number <= n_files; number++)
                if (files->origins.data[number - 1] == ORIGIN_WRITTEN &&
                    *slot_of(files, row_of(files, number)->key) == number)
                        share_late(files, number, news);

        *ret_bytes = fstat(files->dir_fd, &st) == 0 ? (uint64_t) st.st_blocks * 512 : 0;
        for (uint64_t number = 1; number <= n_files; number++) {
                const uint32_t donor = *slot_of(files, row_of(files, number)->key);
                const char *origins = files->origins.data;

                if (donor != number &&
                    (origins[number - 1] == ORIGIN_WRITTEN || (news && origins[donor - 1] == ORIGIN_THEIRS)))
                        share_late(files, number, NULL);
                if (origins[number - 1] == ORIGIN_WRITTEN || origins[number - 1] == ORIGIN_THEIRS)
                        *ret_bytes += row_of(files, number)->bytes;
        }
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
                .piecemeal.fd = -EBADF,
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
        closep(&files->piecemeal.fd);
        closep(&files->dir_fd);
        closep(&files->data_fd);
        buffer_free(&files->rows);
        buffer_free(&files->origins);
        free(files->by_key);
        free(files->buffer);
        free(files);
}
