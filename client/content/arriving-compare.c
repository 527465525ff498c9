/* SPDX-License-Identifier: Apache-2.0 */
#include "content/arriving-compare.h"

#include <fcntl.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "content/arriving-files.h"
#include "content/arriving.h"
#include "content/content.h"
#include "unpack/reassembly-record.h"

/* A sink for the real layer's tar. */
struct comparison {
        struct sink sink;
        struct arriving_files *files;
        struct reassembly_reader *record;

        /* What must come next: `left` bytes of `file`, or without one those at `bytes`. 0 at the end. */
        uint64_t left;
        const struct chunked_file *file;
        const char *bytes;
        struct hasher *hasher;

        bool differs;
};

static void comparison_done(struct comparison *comparison)
{
        arriving_files_freep(&comparison->files);
        reassembly_reader_freep(&comparison->record);
        hasher_freep(&comparison->hasher);
}

static int begin_piece(struct comparison *comparison)
{
        const struct chunked_contents *contents = &comparison->files->contents;
        struct reassembly_item item;
        int r;

        while ((r = reassembly_read(comparison->record, &item)) >= 0 && item.type != ITEM_TAR_END) {
                if (item.type == ITEM_BYTES && item.size > 0) {
                        comparison->bytes = item.data;
                        comparison->left = item.size;
                        return 0;
                }
                if (item.type == ITEM_FILE) {
                        if (item.a == 0 || item.a > contents->n_files)
                                return error_set(-EBADMSG, "its list of files is cut short");

                        comparison->file = &contents->files[item.a - 1];
                        comparison->left = comparison->file->size;
                        return hasher_new(&comparison->hasher);
                }
        }
        return r;
}

static int end_piece(struct comparison *comparison)
{
        const struct chunked_file *file = TAKE_PTR(comparison->file);
        struct digest found;
        const int r = file ? hasher_finish(comparison->hasher, &found) : 0;

        hasher_freep(&comparison->hasher);
        if (r >= 0 && file && !digest_equal(&found, &file->digest))
                comparison->differs = true;
        return r;
}

/* A difference does not end the tar, since the rest may show that it is the real layer that is damaged. */
static int compare_next(struct sink *sink, const void *data, size_t size)
{
        struct comparison *comparison = (struct comparison *) sink;
        int r = 0;

        for (size_t done = 0, n; r >= 0 && done < size && !comparison->differs; done += n) {
                n = MIN(size - done, comparison->left);
                if (comparison->file)
                        hasher_update(comparison->hasher, (const char *) data + done, n);
                else if (n > 0 && memcmp(comparison->bytes, (const char *) data + done, n) == 0)
                        comparison->bytes += n;
                else
                        comparison->differs = true;

                comparison->left -= n;
                if (comparison->left == 0 && !comparison->differs)
                        r = end_piece(comparison) ?: begin_piece(comparison);
        }
        return r;
}

static int compare_layer(const lamina_store *store, slot_id id, slot_id real)
{
        _cleanup_(comparison_done) struct comparison comparison = { .sink.write = compare_next };
        _cleanup_close_ int fd = directory_open_member(store, id, LAYER_SHARED);
        int r;

        r = fd < 0 ? fd : reassembly_reader_new(fd, &comparison.record);
        if (r >= 0)
                r = arriving_files_open(store, id, &comparison.files);
        if (r >= 0)
                r = begin_piece(&comparison) ?: content_write_tar(store, real, &comparison.sink);
        if (r < 0)
                return error_prefix(r, "cannot compare a streamed layer with the real one");

        return !comparison.differs && comparison.left == 0;
}

void arriving_confirm(const lamina_store *store, slot_id id)
{
        (void) mknodat(store->layers_fd, DIRECTORY_PATH(store, id, ARRIVING_CONFIRMED), S_IFREG | 0600, 0);
}

int arriving_compare(const lamina_store *store, slot_id top, slot_id real)
{
        struct entry layer, counterpart;

        for (slot_id id = top; id != 0; id = layer.record.parent, real = counterpart.record.parent) {
                int r;

                if (entry_peek(store, id, &layer) < 0 || entry_peek(store, real, &counterpart) < 0)
                        return error_set(-EBADMSG, "a layer of the streamed image is lost");
                if (!layer_is_arriving(&layer))
                        break;
                if (directory_has(store, id, ARRIVING_CONFIRMED, S_IFREG))
                        continue;

                r = compare_layer(store, id, real);
                if (r <= 0)
                        return r;
                arriving_confirm(store, id);
        }
        return 1;
}
