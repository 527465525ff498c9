/* SPDX-License-Identifier: Apache-2.0 */
#include "change/pack.h"

#include <inttypes.h>
#include <search.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "base/error.h"
#include "base/io.h"
#include "base/text.h"
#include "kernel/id-map.h"
#include "tar/compress.h"
#include "tar/path.h"
#include "tar/writer.h"

#define COPY_SIZE (128 << 10)

/*
 * podman can load a layer with sparse entries, but not save or push it. So holes are written as zeros, of
 * which an import makes holes again, unless a file has more than this.
 */
#define ZEROS_MAX (UINT64_C(1) << 30)

struct pack {
        int64_t epoch;
        struct sink *output;
        struct sink *sink; /* gathers small writes for `output` */
        struct pack_report *report;
        void *links; /* a tsearch() tree of struct link */
        struct buffer extents, xattrs;
        char name[PATH_MAX + sizeof("/" WHITEOUT_OPAQUE)];
        char *buffer;
};

/* A file with several names. Size and time tell it from another that a running container gave its inode. */
struct link {
        uint64_t key[5];
        char path[];
};

static int compare_links(const void *a, const void *b)
{
        return memcmp(a, b, sizeof(((const struct link *) a)->key));
}

/* Makes `entry` a hardlink if the tar has its inode already. */
static int find_link(struct pack *pack, const struct stat *st, struct tar_entry *entry)
{
        struct link *link = malloc(sizeof(*link) + strlen(entry->path) + 1), **found;

        if (!link)
                return error_oom();

        *link = (struct link){ { st->st_dev, st->st_ino, st->st_size, st->st_mtim.tv_sec,
                                 st->st_mtim.tv_nsec } };
        (void) stpcpy(link->path, entry->path);
        found = (struct link **) tsearch(link, &pack->links, compare_links);
        if (found && *found == link)
                return 0;

        free(link);
        if (!found)
                return error_oom();

        /* Engines apply a hardlink's own header to the inode, so that keeps the owner, mode and xattrs. */
        entry->hardlink = true;
        entry->link = (*found)->path;
        return 0;
}

static int choose_xattrs(struct pack *pack, const struct change *change, struct tar_entry *entry)
{
        /* In a tar it would pass for a marker of the layer itself. */
        if (change->inode->nested)
                omissions_add(&pack->report->left_out, "an inner overlayfs's attribute of \"/%s\"",
                              change->path);

        pack->xattrs.size = 0;
        for (size_t i = 0; i < entry->n_xattrs; i++) {
                const struct tar_xattr *xattr = &entry->xattrs[i];

                /* A PAX record's key ends at the first equals sign. */
                if (strchr(xattr->name, '=') || i >= TAR_XATTRS_MAX)
                        omissions_add(&pack->report->left_out, "the attribute %s of \"/%s\"", xattr->name,
                                      change->path);
                else if (!buffer_append(&pack->xattrs, xattr, sizeof(*xattr)))
                        return error_oom();
        }

        entry->xattrs = (const void *) pack->xattrs.data;
        entry->n_xattrs = pack->xattrs.size / sizeof(*entry->xattrs);
        return 0;
}

static int find_holes(struct pack *pack, int fd, struct tar_entry *entry)
{
        struct tar_extent extent = { 0 };
        uint64_t stored = 0;
        size_t n = 0;
        int r;

        pack->extents.size = 0;
        while ((r = inode_next_extent(fd, entry->size, &extent)) > 0) {
                /* The last run that a map can have takes all the rest. */
                if (++n == TAR_EXTENTS_MAX)
                        extent.size = entry->size - extent.offset;
                if (!buffer_append(&pack->extents, &extent, sizeof(extent)))
                        return error_oom();
                stored += extent.size;
        }

        entry->sparse = entry->size - stored > ZEROS_MAX;
        entry->extents = (const void *) pack->extents.data;
        entry->n_extents = n;
        return r;
}

/* The header has promised these bytes, so zeros stand in for what a file has lost since. */
static int copy_extent(struct pack *pack, const struct change *change, int fd,
                       const struct tar_extent *extent)
{
        for (uint64_t done = 0; done < extent->size; done += COPY_SIZE) {
                const size_t size = MIN(extent->size - done, COPY_SIZE);
                ssize_t n = pread_all(fd, pack->buffer, size, extent->offset + done);
                int r;

                if (n < 0)
                        return error_errno((int) n, "cannot read \"/%s\"", change->path);

                memset(pack->buffer + n, 0, size - n);
                r = pack->sink->write(pack->sink, pack->buffer, size);
                if (r < 0)
                        return r;
        }
        return 0;
}

static int pack_file(struct pack *pack, const struct change *change, struct tar_entry *entry)
{
        const struct stat *before = &change->inode->st;
        const struct tar_extent whole = { 0, entry->size };
        _cleanup_close_ int fd = inode_reopen(change->fd);
        uint64_t stored = 0;
        struct stat after;
        int r;

        r = fd >= 0 && entry->size > ZEROS_MAX ? find_holes(pack, fd, entry) : fd;
        if (r < 0)
                return error_prefix(r, "file \"/%s\"", change->path);

        if (entry->sparse)
                omissions_add(&pack->report->sparse, "\"/%s\"", change->path);

        r = tar_write_header(pack->sink, entry);
        for (size_t i = 0; r >= 0 && i < (entry->sparse ? entry->n_extents : 1); i++) {
                const struct tar_extent *extent = entry->sparse ? &entry->extents[i] : &whole;

                r = copy_extent(pack, change, fd, extent);
                stored += extent->size;
        }
        if (r < 0)
                return r;

        /* A data file has times of its own, and never changes. */
        if (!change->inode->redirect[0] && fstat(fd, &after) == 0 &&
            (after.st_size != before->st_size || after.st_mtim.tv_sec != before->st_mtim.tv_sec ||
             after.st_mtim.tv_nsec != before->st_mtim.tv_nsec))
                omissions_add(&pack->report->changed, "\"/%s\"", change->path);
        return tar_write_padding(pack->sink, stored);
}

static int pack_marker(struct pack *pack, const char *directory, size_t length, const char *prefix,
                       const char *name)
{
        (void) snprintf(pack->name, sizeof(pack->name), "%.*s%s%s", (int) length, directory, prefix, name);
        return tar_write_header(pack->sink, &(struct tar_entry){ .path = pack->name, .mode = S_IFREG });
}

static int pack_directory(struct pack *pack, const struct change *change, struct tar_entry *entry)
{
        int r;

        (void) stpcpy(stpcpy(pack->name, change->path), "/");
        entry->path = pack->name;
        r = tar_write_header(pack->sink, entry);
        if (r < 0 || !change->replaces)
                return r;
        return pack_marker(pack, change->path, strlen(change->path), "/", WHITEOUT_OPAQUE);
}

static int pack_change(void *userdata, const struct change *change)
{
        const char *slash = strrchr(change->path, '/'), *name = slash ? slash + 1 : change->path;
        struct pack *pack = userdata;
        struct tar_entry entry;
        int r;

        r = pack->output->write(pack->output, "", 0);
        if (r < 0)
                return r;

        /* Such a name would delete another file. */
        if (text_after(change->path, WHITEOUT_PREFIX) || strstr(change->path, "/" WHITEOUT_PREFIX)) {
                omissions_add(&pack->report->left_out, "\"/%s\" (a whiteout's name)", change->path);
                return 0;
        }
        if (change->kind != LAMINA_CHANGE_DELETED && S_ISSOCK(change->mode))
                omissions_add(&pack->report->left_out, "\"/%s\" (a socket)", change->path);
        if (change->kind == LAMINA_CHANGE_ADDED && S_ISSOCK(change->mode))
                return 0;
        if (change->kind == LAMINA_CHANGE_DELETED || S_ISSOCK(change->mode))
                return pack_marker(pack, change->path, name - change->path, WHITEOUT_PREFIX, name);

        if (change->init == INIT_CHANGED)
                omissions_add(&pack->report->init_changed, "\"/%s\"", change->path);
        if (change->init == INIT_COPIED)
                omissions_add(&pack->report->init_copied, "\"/%s\"", change->path);
        if (change->init == INIT_MOVED) {
                omissions_add(&pack->report->init_moved, "\"/%s\"", change->path);
                return 0;
        }

        entry = change->inode->entry;
        entry.path = change->path;

        /* What the host's root wrote through an id map is the layer's root's. */
        entry.uid = entry.uid == ID_MAP_MOUNTER ? 0 : entry.uid;
        entry.gid = entry.gid == ID_MAP_MOUNTER ? 0 : entry.gid;
        if (pack->epoch != EPOCH_NONE && entry.mtime.tv_sec >= pack->epoch)
                entry.mtime = (struct timespec){ pack->epoch, 0 };

        r = choose_xattrs(pack, change, &entry);
        if (r < 0)
                return r;
        if (S_ISDIR(entry.mode))
                return pack_directory(pack, change, &entry);

        r = change->inode->st.st_nlink > 1 ? find_link(pack, &change->inode->st, &entry) : 0;
        if (r < 0)
                return r;
        return entry.size > 0 && !entry.hardlink ? pack_file(pack, change, &entry)
                                                 : tar_write_header(pack->sink, &entry);
}

int changes_pack_from(int (*list)(void *context, change_visitor visit, void *userdata), void *context,
                      int64_t epoch, struct sink *sink, struct pack_report *report)
{
        _cleanup_(compressor_freep) struct compressor *batches = NULL;
        _cleanup_free_ char *buffer = malloc(COPY_SIZE);
        struct pack pack = { .epoch = epoch, .output = sink, .report = report, .buffer = buffer };
        int r;

        r = buffer ? compressor_new(COMPRESSION_NONE, sink, &batches) : error_oom();
        if (r < 0)
                return r;

        pack.sink = compressor_sink(batches);
        r = list(context, pack_change, &pack);
        if (r >= 0)
                r = tar_write_end(pack.sink);
        if (r >= 0)
                r = compressor_finish(batches);

        tdestroy(pack.links, free);
        buffer_free(&pack.extents);
        buffer_free(&pack.xattrs);
        return r;
}

static int list_set(void *set, change_visitor visit, void *userdata)
{
        return changes_compare(set, COMPARE_TAR, visit, userdata);
}

int changes_pack(const struct change_set *set, int64_t epoch, struct sink *sink, struct pack_report *report)
{
        return changes_pack_from(list_set, (void *) set, epoch, sink, report);
}

void pack_report_warn(const struct pack_report *report, lamina_warning_fn warning, void *userdata)
{
        omissions_warn(&report->left_out, "left out what a layer tar cannot hold", warning, userdata);
        omissions_warn(&report->changed, "files changed while they were read", warning, userdata);
        omissions_warn(&report->sparse,
                       "files with more than 1 GiB of holes became sparse entries, which podman cannot push",
                       warning, userdata);
        omissions_warn(&report->init_changed, "included an init file, since its content was changed", warning,
                       userdata);
        omissions_warn(&report->init_copied, "included a copy of an init file", warning, userdata);
        omissions_warn(&report->init_moved,
                       "left out an init file that was renamed or linked (copy it to keep it)", warning,
                       userdata);
}
