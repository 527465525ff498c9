/* SPDX-License-Identifier: Apache-2.0 */
#include "unpack/extract.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "base/io.h"
#include "base/text.h"
#include "dedup/data-files.h"
#include "tar/path.h"
#include "unpack/small-files.h"

#define WRITEBACK_STEP (8 << 20)
#define FRAMING_ALLOWANCE (1 << 20) /* what headers and padding may have beyond the size limit */

struct extraction {
        struct sink framing;
        struct unpack *unpack;
        struct builder *builder;
        struct small_files *small_files;
        struct tar_reader *reader;
        uint64_t file_bytes, framing_bytes;
        bool has_private; /* some name in the tree has the whiteout prefix */
};

static int too_large(const struct extraction *x)
{
        return error_set(-EFBIG, "the layer unpacks to more than the limit of %" PRIu64 " bytes",
                         x->builder->options.max_size);
}

static int write_framing(struct sink *sink, const void *data, size_t size)
{
        struct extraction *x = (struct extraction *) sink;
        const uint64_t limit = x->builder->options.max_size;
        int r = 0;

        x->framing_bytes += size;
        if (limit > 0 && x->framing_bytes > limit && x->framing_bytes - limit > FRAMING_ALLOWANCE)
                return too_large(x);

        for (size_t done = 0; r >= 0 && done < size; done += ITEM_DATA_MAX)
                r = reassembly_write(x->unpack->record,
                                     &(struct reassembly_item){ .type = ITEM_BYTES,
                                                                .data = (const char *) data + done,
                                                                .size = MIN(size - done, ITEM_DATA_MAX) });
        return r;
}

static int remove_node(struct extraction *x, struct node *node)
{
        int r = node_on_disk(node) ? small_files_drain(x->small_files) : 0;

        return r < 0 ? r : builder_remove(x->builder, node);
}

/*
 * Finds the node of a clean path. Symlinks of this layer are followed, inside it, in all but the last name.
 * `first_link` starts as NULL, and gets the first of them.
 */
static int resolve(struct extraction *x, char path[static PATH_MAX], struct node **first_link,
                   struct node **ret)
{
        struct node *root = x->unpack->tree.root, *node = root;
        unsigned n_followed = 0;

        for (const char *name = path; *name;) {
                const char *end = strchrnul(name, '/');
                const int dots = path_dots(name, end - name);
                int r;

                r = dots < 0 ? nodes_child(&x->unpack->tree, node, name, end - name, &node) : 0;
                if (r < 0)
                        return r;
                if (dots == 2 && node->parent)
                        node = node->parent;
                if (text_after(node->name, WHITEOUT_PREFIX))
                        x->has_private = true;
                name = *end ? end + 1 : end;

                if (*end && node->kind == NODE_SYMLINK && node->parent->kind == NODE_DIRECTORY) {
                        char target[PATH_MAX];

                        *first_link = *first_link ?: node;
                        r = builder_read_link(x->builder, node, target)
                                    ?: path_follow(path, end, target, &n_followed);
                        if (r < 0)
                                return r;
                        node = path[0] == '/' ? root : node->parent;
                        name = path;
                }
        }

        *ret = node;
        return 0;
}

static int postpone_whiteout(struct extraction *x, struct node *link, struct node *target, bool opaque)
{
        struct linked_whiteout **list = &x->unpack->linked_whiteouts;
        void *memory;
        int r;

        r = nodes_allocate(&x->unpack->tree, sizeof(**list), &memory);
        if (r < 0)
                return r;

        *(struct linked_whiteout *) memory = (struct linked_whiteout){ *list, link, target, opaque };
        *list = memory;
        return 0;
}

/* Only takes a note: whether a whiteout hides anything is known when the layer is finished. */
static int note_whiteout(struct extraction *x, char *path, char *name)
{
        const char *hidden = name + strlen(WHITEOUT_PREFIX);
        const bool opaque = strcmp(name, WHITEOUT_OPAQUE) == 0;
        struct node *link = NULL, *node;
        int r;

        if (hidden[0] == '\0' || strcmp(hidden, ".") == 0 || strcmp(hidden, "..") == 0)
                return error_set(-EBADMSG, "it is a whiteout that names no file");
        /* AUFS's own files, which the oldest images have. */
        if (!opaque && text_after(hidden, WHITEOUT_PREFIX))
                return 0;

        if (opaque)
                *name = '\0';
        else
                memmove(name, hidden, strlen(hidden) + 1);

        r = resolve(x, path, &link, &node);
        if (r < 0)
                return link && r == -EBADMSG ? 0 : r; /* nothing is behind a loop of symlinks */
        if (link && (opaque ? node : node->parent)->kind != NODE_DIRECTORY)
                return postpone_whiteout(x, link, node, opaque);

        node_hide(node, opaque);
        return 0;
}

static int extract_directory(struct extraction *x, struct node *node, const struct tar_entry *entry)
{
        size_t size = sizeof(*node->listed) + entry->n_xattrs * sizeof(struct tar_xattr);
        struct listed_directory *listed;
        void *memory;
        int r;

        for (size_t i = 0; i < entry->n_xattrs; i++)
                size += strlen(entry->xattrs[i].name) + 1 + entry->xattrs[i].size;

        r = node->kind == NODE_DIRECTORY ? 0 : remove_node(x, node);
        if (r >= 0)
                r = builder_make_directory(x->builder, node);
        if (r < 0)
                return r;
        r = nodes_allocate(&x->unpack->tree, size, &memory);
        if (r < 0)
                return r;

        node->listed = listed = memory;
        *listed = (struct listed_directory){ entry->mtime, entry->atime, entry->mode,
                                             entry->uid,   entry->gid,   entry->n_xattrs };

        memory = listed->xattrs + entry->n_xattrs;
        for (size_t i = 0; i < entry->n_xattrs; i++) {
                const struct tar_xattr *xattr = &entry->xattrs[i];
                char *value = stpcpy(memory, xattr->name) + 1;

                listed->xattrs[i] = (struct tar_xattr){ memory, value, xattr->size };
                memory = mempcpy(value, xattr->value, xattr->size);
        }
        return 0;
}

static int record_content(struct extraction *x, const struct tar_extent *extent)
{
        const struct reassembly_item item = { .type = ITEM_CONTENT, .a = extent->offset, .b = extent->size };

        return extent->size > 0 ? reassembly_write(x->unpack->record, &item) : 0;
}

static int write_content(struct extraction *x, const struct tar_entry *entry, int fd, uint64_t *ret_checksum)
{
        const bool writeback = x->builder->options.will_flush;
        uint64_t offset, end = 0, flushed = 0;
        XXH3_state_t checksum;
        const void *data;
        ssize_t n;

        XXH3_64bits_reset(&checksum);
        while ((n = tar_read(x->reader, &data, &offset)) > 0) {
                int r = pwrite_sparsely(fd, data, n, offset, &end);

                if (r < 0)
                        return error_errno(r, "cannot write it");
                XXH3_64bits_update(&checksum, data, n);

                if (writeback && end - flushed >= WRITEBACK_STEP) {
                        const uint64_t size = (end - flushed) / WRITEBACK_STEP * WRITEBACK_STEP;

                        (void) sync_file_range(fd, (off_t) flushed, (off_t) size, SYNC_FILE_RANGE_WRITE);
                        flushed += size;
                }
        }
        if (n < 0)
                return (int) n;

        if (end < entry->size && ftruncate(fd, (off_t) entry->size) < 0)
                return error_errno(-errno, "cannot give it its size of %" PRIu64 " bytes", entry->size);
        if (writeback && end - flushed >= WRITEBACK_MIN)
                (void) sync_file_range(fd, (off_t) flushed, 0, SYNC_FILE_RANGE_WRITE);

        *ret_checksum = XXH3_64bits_digest(&checksum);
        return 0;
}

static int share_content(struct extraction *x, const struct node *node, uint64_t size, uint64_t *ret_checksum)
{
        struct data_files *files = x->builder->options.data_files;
        XXH3_state_t checksum;
        const void *data;
        uint64_t offset;
        ssize_t n = tar_read(x->reader, &data, &offset);
        int r;

        /* Most files come in one piece, which then need not be copied. */
        if (n > 0 && (uint64_t) n == size) {
                *ret_checksum = XXH3_64bits(data, n);
                return data_files_add(files, node->number, data, n, *ret_checksum);
        }

        XXH3_64bits_reset(&checksum);
        r = n < 0 ? 0 : data_files_begin(files, node->number, size);
        while (r >= 0 && n > 0) {
                XXH3_64bits_update(&checksum, data, n);
                r = data_files_write(files, data, n, offset);
                if (r >= 0)
                        n = tar_read(x->reader, &data, &offset);
        }
        if (r < 0 || n < 0)
                return r < 0 ? r : (int) n;

        *ret_checksum = XXH3_64bits_digest(&checksum);
        return data_files_end(files, *ret_checksum);
}

static int make_file_now(struct extraction *x, struct node *node, const struct tar_entry *entry,
                         uint64_t *ret_checksum)
{
        _cleanup_close_ int fd = -EBADF;
        int r;

        r = builder_add_file(x->builder, node, entry);
        if (r < 0 || x->builder->shared)
                return r < 0 || entry->size == 0 ? r : share_content(x, node, entry->size, ret_checksum);

        fd = builder_create_file(x->builder, node, entry);
        r = fd < 0 ? fd : write_content(x, entry, fd, ret_checksum);
        if (r >= 0)
                r = builder_set_attributes(x->builder, node, entry, fd);
        if (r >= 0)
                builder_count(x->builder, fd, "");
        return r;
}

static int make_file_later(struct extraction *x, struct node *node, const struct tar_entry *entry,
                           uint64_t *ret_checksum)
{
        const void *data;
        uint64_t offset;
        char *content;
        ssize_t n;
        int r;

        r = small_files_add(x->small_files, node, entry, &content);
        if (r < 0)
                return r;

        while ((n = tar_read(x->reader, &data, &offset)) > 0)
                memcpy(content + offset, data, n);
        if (n < 0)
                return (int) n;

        x->builder->disk_size += builder_blocks(x->builder, entry->size);
        *ret_checksum = XXH3_64bits(content, entry->size);
        return 0;
}

/* Tells the record where in the file the tar's bytes are. */
static int record_file(struct extraction *x, struct node *node, const struct tar_entry *entry,
                       uint64_t checksum)
{
        char path[PATH_MAX];
        const struct reassembly_item start = { ITEM_FILE, node->number, 0, node_path(node, path),
                                               node->path_length };
        const struct reassembly_item end = { .type = ITEM_FILE_END, .a = checksum };
        int r;

        r = reassembly_write(x->unpack->record, &start);
        if (r >= 0 && !entry->sparse)
                r = record_content(x, &(struct tar_extent){ 0, entry->size });
        for (size_t i = 0; r >= 0 && i < entry->n_extents; i++)
                r = record_content(x, &entry->extents[i]);
        return r < 0 ? r : reassembly_write(x->unpack->record, &end);
}

static int extract_file(struct extraction *x, struct node *node, const struct tar_entry *entry)
{
        const uint64_t limit = x->builder->options.max_size;
        uint64_t checksum = 0;
        int r;

        if (limit > 0 && entry->size > limit - x->file_bytes)
                return too_large(x);
        x->file_bytes += entry->size;

        if (x->unpack->is_outline)
                r = builder_add_file(x->builder, node, entry);
        else
                r = (small_files_takes(entry) ? make_file_later : make_file_now)(x, node, entry, &checksum);
        return r < 0 || entry->size == 0 ? r : record_file(x, node, entry, checksum);
}

/* A hardlink is one more name, so its own header's owner, mode and times count for nothing. */
static int extract_hardlink(struct extraction *x, struct node *node, const struct tar_entry *entry)
{
        struct node *target;
        char path[PATH_MAX];
        int r;

        r = path_clean(entry->link, path);
        if (r >= 0)
                r = resolve(x, path, &(struct node *){ NULL }, &target);
        if (r != 0)
                return error_prefix(r, "its target \"%s\"", entry->link);
        if (target->kind == NODE_DIRECTORY)
                return error_set(-EBADMSG, "it is a hardlink to the directory \"%s\"", entry->link);

        r = target == node ? 0 : small_files_drain(x->small_files) ?: remove_node(x, node);
        if (r < 0)
                return r;
        if (target->kind != NODE_NONE)
                return target == node ? 0 : builder_make_link(x->builder, node, target);

        r = builder_make_directory(x->builder, node->parent);
        if (r < 0)
                return r;

        node->kind = NODE_LOWER_LINK;
        return nodes_lookup(&x->unpack->lower_targets, node_path(target, path), &node->link);
}

static int extract_entry(struct extraction *x, const struct tar_entry *entry)
{
        char path[PATH_MAX], *name;
        struct node *node;
        int r;

        r = path_clean(entry->path, path);
        if (r < 0)
                return r;

        name = strrchr(path, '/');
        name = name ? name + 1 : path;
        if (text_after(name, WHITEOUT_PREFIX))
                return note_whiteout(x, path, name);

        r = resolve(x, path, &(struct node *){ NULL }, &node);
        if (r < 0)
                return r;
        if (entry->unusable)
                omissions_add(&x->builder->xattrs, "%s of \"%s\" (%s)", entry->unusable,
                              node_path(node, path), entry->unusable_reason);
        if (S_ISDIR(entry->mode))
                return extract_directory(x, node, entry);
        if (!node->parent)
                return 0; /* nothing but a directory can be the root */
        if (entry->hardlink)
                return extract_hardlink(x, node, entry);

        r = remove_node(x, node);
        if (r < 0)
                return r;
        if (S_ISREG(entry->mode))
                return extract_file(x, node, entry);

        /* This device is overlayfs's whiteout, as in the tar of an upper directory, and could never show. */
        if (S_ISCHR(entry->mode) && entry->device == 0) {
                node->kind = NODE_OMITTED;
                return builder_make_directory(x->builder, node->parent);
        }
        return builder_make_special(x->builder, node, entry);
}

/*
 * What lies below a whiteout's name never shows, but had to exist, since AUFS put hardlinks' targets
 * there.
 */
static int remove_private(struct extraction *x)
{
        struct node *root = x->unpack->tree.root;

        for (struct node *node = root; node; node = node_next(node, root, node->kind == NODE_DIRECTORY)) {
                int r = text_after(node->name, WHITEOUT_PREFIX) ? remove_node(x, node) : 0;

                if (r < 0)
                        return r;
        }
        return 0;
}

int extract(struct unpack *unpack, struct tar_input *input)
{
        struct extraction x = { .framing.write = write_framing,
                                .unpack = unpack,
                                .builder = &unpack->builder };
        _cleanup_(tar_reader_freep) struct tar_reader *reader = NULL;
        _cleanup_(small_files_freep) struct small_files *small_files = NULL;
        const struct tar_entry *entry;
        int r;

        r = tar_reader_new(input, &x.framing, &reader) ?: small_files_new(x.builder, &small_files);
        if (r < 0)
                return r;
        x.reader = reader;
        x.small_files = small_files;

        while ((r = tar_next(reader, &entry)) > 0) {
                r = extract_entry(&x, entry);
                if (r >= 0 && unpack->is_outline && !tar_skip_absent(reader))
                        r = error_set(-EOPNOTSUPP, "its content cannot be left out");
                if (r < 0)
                        return small_files_failed(small_files) ? r
                                                               : error_prefix(r, "entry \"%s\"", entry->path);
        }
        if (r >= 0)
                r = small_files_drain(small_files);
        if (r >= 0 && x.has_private)
                r = remove_private(&x);
        if (r < 0)
                return r;

        unpack->tar_size = tar_position(reader);
        return reassembly_write(unpack->record,
                                &(struct reassembly_item){ .type = ITEM_TAR_END, .a = unpack->tar_size });
}
