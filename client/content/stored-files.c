/* SPDX-License-Identifier: Apache-2.0 */
#include "content/stored-files.h"

#include <fcntl.h>
#include <sys/param.h>

#include "base/io.h"
#include "content/shared.h"
#include "dedup/data-files.h"
#include "dedup/same-bytes.h"

#define ATTEMPTS_MAX 8

struct stored_files {
        struct donors *donors;
        int data_fd;
        const atomic_bool *stopped; /* may be NULL */
};

struct search {
        const struct stored_files *files;
        const struct digest *digest;
        uint64_t size;
        unsigned n_attempts;
        int fd;
};

int stored_files_new(const lamina_store *store, struct stored_files **ret)
{
        _cleanup_(stored_files_freep) struct stored_files *files = calloc(1, sizeof(*files));
        const struct donor_index index = shared_donor_index(store);

        if (!files)
                return error_oom();

        files->data_fd = directory_open(store->root_fd, STORE_DATA);
        if (donors_open(&index, &files->donors) < 0)
                return error_oom();

        *ret = files->data_fd >= 0 && !donors_are_none(files->donors) ? TAKE_PTR(files) : NULL;
        return 0;
}

void stored_files_freep(struct stored_files **files)
{
        if (!*files)
                return;

        donors_freep(&(*files)->donors);
        closep(&(*files)->data_fd);
        free(TAKE_PTR(*files));
}

void stored_files_stop_on(struct stored_files *files, const atomic_bool *stopped)
{
        files->stopped = stopped;
}

/* The index also lists the files of a streamed layer that have yet to arrive, and may never. */
static int is_there(void *userdata, const struct donor *donor)
{
        const struct search *search = userdata;

        return faccessat(search->files->data_fd, DATA_PATH(donor->layer, donor->number) + 1, F_OK,
                         AT_EACCESS) == 0;
}

bool stored_files_may_have(const struct stored_files *files, const struct digest *digest)
{
        return donors_find(files->donors, donor_key(digest), is_there, &(struct search){ .files = files }) >
               0;
}

static bool has_content(int fd, const struct search *search)
{
        const atomic_bool *stopped = search->files->stopped;
        const uint64_t size = search->size;
        _cleanup_(hasher_freep) struct hasher *hasher = NULL;
        char buffer[32 << 10];
        struct digest found;

        if (!same_size(fd, size) || hasher_new(&hasher) < 0)
                return false;

        for (uint64_t offset = 0; offset < size; offset += sizeof(buffer)) {
                const ssize_t n = MIN(size - offset, sizeof(buffer));

                if ((stopped && *stopped) || pread_all(fd, buffer, n, offset) != n)
                        return false;
                hasher_update(hasher, buffer, n);
        }
        return hasher_finish(hasher, &found) >= 0 && digest_equal(&found, search->digest);
}

static int try_file(void *userdata, const struct donor *donor)
{
        struct search *search = userdata;
        _cleanup_close_ int fd = data_file_open(search->files->data_fd, donor->layer, donor->number);

        if (fd < 0)
                return 0;
        if (search->n_attempts++ == ATTEMPTS_MAX)
                return -ENOENT;
        if (!has_content(fd, search))
                return 0;

        search->fd = TAKE_FD(fd);
        return 1;
}

int stored_files_open(const struct stored_files *files, const struct digest *digest, uint64_t size)
{
        struct search search = { files, digest, size, .fd = -ENOENT };

        (void) donors_find(files->donors, donor_key(digest), try_file, &search);
        return search.fd;
}
