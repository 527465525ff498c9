/* SPDX-License-Identifier: Apache-2.0 */
#include "differ.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/queue.h>

#include "log.h"

#define PLAIN_TAR "application/vnd.oci.image.layer.v1.tar"
#define BLOBS "io.containerd.content.v1.content/blobs/sha256"

/* On this answer containerd tries its next differ. */
#define decline(call, ...) grpc_call_fail(call, GRPC_UNIMPLEMENTED, __VA_ARGS__)

struct applied {
        LIST_ENTRY(applied) link;
        uint64_t snapshot_id;
        lamina_layer *layer;
};

struct differ {
        pthread_mutex_t mutex;
        LIST_HEAD(, applied) applied;
};

static bool is_tar(const char *media_type)
{
        static const char *const types[] = {
                PLAIN_TAR,
                PLAIN_TAR "+gzip",
                PLAIN_TAR "+zstd",
                "application/vnd.docker.image.rootfs.diff.tar",
                "application/vnd.docker.image.rootfs.diff.tar.gzip",
                "application/vnd.docker.image.rootfs.diff.tar.zstd",
        };

        for (size_t i = 0; i < ELEMENTSOF(types); i++)
                if (strcmp(media_type, types[i]) == 0)
                        return true;
        return false;
}

/* Whatever is found here, containerd compares the DiffID that we report with the image's. */
static int open_blob(struct grpc_call *call, const struct settings *settings, const Wire__Descriptor *blob)
{
        _cleanup_free_ char *path = NULL;
        const char *digits = strncmp(blob->digest, "sha256:", 7) == 0 ? blob->digest + 7 : "";
        int fd;

        if (!is_tar(blob->media_type) || strlen(digits) != 64 || strspn(digits, "0123456789abcdef") != 64)
                return decline(call, "the blob is not a tar with a SHA-256 digest");
        if (asprintf(&path, "%s/" BLOBS "/%s", settings->containerd_root, digits) < 0) {
                path = NULL;
                return grpc_call_out_of_memory(call);
        }

        fd = open(path, O_RDONLY | O_CLOEXEC);
        if (fd < 0) {
                log_warning_errno(-errno,
                                  "leaving a layer to containerd (is containerd-root right?): cannot open %s",
                                  path);
                return decline(call, "cannot open %s", path);
        }
        return fd;
}

/* The directory that a mount writes to. NULL if it shifts ids, since containerd would unpack other owners. */
static const char *upper_of(const Wire__Mount *mount)
{
        const char *upper = strcmp(mount->type, "bind") == 0 ? mount->source : NULL;

        for (size_t i = 0; i < mount->n_options; i++) {
                const char *option = mount->options[i];

                if (strncmp(option, "uidmap=", 7) == 0 || strncmp(option, "gidmap=", 7) == 0)
                        return NULL;
                if (strncmp(option, "upperdir=", 9) == 0)
                        upper = option + 9;
        }
        return upper;
}

static bool is_empty(const char *path)
{
        DIR *directory = opendir(path);
        int n = 0;

        if (!directory)
                return false;
        while (n <= 2 && readdir(directory))
                n++;
        closedir(directory);
        return n == 2;
}

static bool has_upper(lamina_store *store, uint64_t id, const char *upper)
{
        _cleanup_free_ struct lamina_directories *directories = NULL;
        _cleanup_layer_ lamina_layer *layer = NULL;

        return lamina_get_id(store, id, &layer) >= 0 && lamina_layer_directories(layer, &directories) >= 0 &&
               directories->upper && strcmp(directories->upper, upper) == 0;
}

/* Only a snapshot that is made for unpacking is committed next, with no look at its files. */
static int find_snapshot(struct grpc_call *call, const struct snapshots *snapshots,
                         const Wire__ApplyRequest *request, struct lamina_info *info)
{
        const char *upper = request->n_mounts == 1 ? upper_of(request->mounts[0]) : NULL;
        uint64_t cursor = 0;

        while (upper && lamina_layer_next(snapshots->store, 0, &cursor, info) > 0)
                if (info->kind == LAMINA_KIND_ACTIVE && key_is_for_unpacking(info->name) &&
                    strcmp(info->keyspace, snapshots->settings->keyspace) == 0 &&
                    has_upper(snapshots->store, info->id, upper))
                        return is_empty(upper) ? 0 : decline(call, "the snapshot has files already");
        return decline(call, "the mount is not of a snapshot that Lamina has prepared for unpacking");
}

/* Finds the imported layer that the snapshot's parent shows. `info` stays as it is if there is no parent. */
static int find_parent(struct grpc_call *call, lamina_store *store, uint64_t parent_id,
                       struct lamina_info *info)
{
        if (parent_id != 0 && (lamina_stat_id(store, parent_id, info) < 0 || info->source_id == 0 ||
                               lamina_stat_id(store, info->source_id, info) < 0))
                return decline(call, "containerd has unpacked the layer below, which so has no ChainID");
        return 0;
}

static int on_progress(void *call, _unused_ const struct lamina_progress *progress)
{
        return grpc_call_check(call);
}

static void on_warning(_unused_ void *call, const char *message)
{
        log_warning("a layer for containerd: %s", message);
}

static int import(struct grpc_call *call, lamina_store *native, int fd, const struct lamina_info *parent,
                  lamina_layer **ret)
{
        const struct lamina_import_options options = {
                .struct_size = sizeof(options),
                .flags = LAMINA_IMPORT_EPHEMERAL | LAMINA_IMPORT_DIRECTORIES,
                .parent = parent->id != 0 ? parent->chain_id : NULL,
                .progress = on_progress,
                .warning = on_warning,
                .userdata = call,
        };
        int r;

        r = lamina_import(native, fd, &options, ret);
        if (r >= 0 || r == -ECANCELED)
                return r;

        log_warning("leaving a layer to containerd: %s", lamina_last_error());
        return decline(call, "%s", lamina_last_error());
}

/* Takes the handle over. It is listed before the label is set, so a Remove meanwhile cannot miss it. */
static int remember(struct grpc_call *call, const struct snapshots *snapshots, uint64_t snapshot_id,
                    const char *chain_id, lamina_layer **layer)
{
        const struct lamina_label label = { LABEL_APPLIED, chain_id };
        struct applied *applied = malloc(sizeof(*applied));
        struct differ *differ = snapshots->differ;
        int r;

        if (!applied)
                return grpc_call_out_of_memory(call);
        *applied = (struct applied){ .snapshot_id = snapshot_id, .layer = TAKE_PTR(*layer) };

        pthread_mutex_lock(&differ->mutex);
        LIST_INSERT_HEAD(&differ->applied, applied, link);
        pthread_mutex_unlock(&differ->mutex);

        r = lamina_set_labels(snapshots->store, snapshot_id, &label, 1, 0);
        if (r < 0) {
                snapshots_set_status(call, r);
                differ_forget(differ, snapshot_id);
        }
        return r;
}

static int send_applied(struct grpc_call *call, char *diff_id)
{
        Wire__ApplyResponse response = WIRE__APPLY_RESPONSE__INIT;
        Wire__Descriptor applied = WIRE__DESCRIPTOR__INIT;

        applied.media_type = (char *) PLAIN_TAR;
        applied.digest = diff_id;
        response.applied = &applied;
        return grpc_call_send(call, &response.base);
}

int differ_apply(struct grpc_call *call, const void *message, void *userdata)
{
        struct lamina_info snapshot = { .struct_size = sizeof(snapshot) }, parent = snapshot, made = snapshot;
        _cleanup_layer_ lamina_layer *layer = NULL;
        const struct snapshots *snapshots = userdata;
        const Wire__ApplyRequest *request = message;
        _cleanup_close_ int fd = -EBADF;
        int r;

        if (!request->diff)
                return grpc_call_fail(call, GRPC_INVALID_ARGUMENT, "the request names no blob");
        if (find_snapshot(call, snapshots, request, &snapshot) < 0 ||
            differ_refuse_applied(call, snapshots, &snapshot) < 0 ||
            find_parent(call, snapshots->store, snapshot.parent_id, &parent) < 0)
                return -1;

        fd = open_blob(call, snapshots->settings, request->diff);
        if (fd < 0 || import(call, snapshots->native, fd, &parent, &layer) < 0)
                return -1;

        r = lamina_stat_id(snapshots->native, lamina_layer_id(layer), &made);
        if (r < 0)
                return snapshots_fail(call, r);
        if (remember(call, snapshots, snapshot.id, made.chain_id, &layer) < 0)
                return -1;
        return send_applied(call, made.diff_id);
}

int differ_refuse_applied(struct grpc_call *call, const struct snapshots *snapshots,
                          const struct lamina_info *snapshot)
{
        _cleanup_labels_ struct labels labels = {};

        if (labels_of(call, snapshots, snapshot->id, &labels) < 0)
                return -1;
        if (labels_get(&labels, LABEL_APPLIED))
                return grpc_call_fail(call, GRPC_FAILED_PRECONDITION,
                                      "Lamina's differ has filled \"%s\", so it can only be committed",
                                      snapshot->name);
        return 0;
}

int differ_get_applied(struct grpc_call *call, const struct snapshots *snapshots, lamina_layer *snapshot,
                       lamina_layer **ret)
{
        _cleanup_free_ struct lamina_directories *directories = NULL;
        _cleanup_labels_ struct labels labels = {};
        const char *chain_id;
        int r;

        if (labels_of(call, snapshots, lamina_layer_id(snapshot), &labels) < 0)
                return -1;
        chain_id = labels_get(&labels, LABEL_APPLIED);
        if (!chain_id)
                return 0;

        r = lamina_layer_directories(snapshot, &directories);
        if (r < 0)
                return snapshots_fail(call, r);
        if (!is_empty(directories->upper))
                return grpc_call_fail(call, GRPC_FAILED_PRECONDITION,
                                      "files were added to the snapshot after Lamina's differ had filled it");

        *ret = snapshots_get_imported(snapshots->native, chain_id);
        return *ret ? 0
                    : grpc_call_fail(
                              call, GRPC_UNAVAILABLE,
                              "laminad was restarted while the layer was unpacked (pull the image again)");
}

static struct applied *take(struct differ *differ, uint64_t snapshot_id)
{
        struct applied *applied;
        LOCKED(&differ->mutex);

        for (applied = LIST_FIRST(&differ->applied); applied; applied = LIST_NEXT(applied, link))
                if (applied->snapshot_id == snapshot_id) {
                        LIST_REMOVE(applied, link);
                        break;
                }
        return applied;
}

void differ_forget(struct differ *differ, uint64_t snapshot_id)
{
        struct applied *applied;

        while ((applied = take(differ, snapshot_id))) {
                lamina_release(applied->layer);
                free(applied);
        }
}

int differ_new(struct differ **ret)
{
        struct differ *differ = malloc(sizeof(*differ));

        if (!differ)
                return -ENOMEM;

        *differ = (struct differ){ .mutex = PTHREAD_MUTEX_INITIALIZER };
        *ret = differ;
        return 0;
}

void differ_free(struct differ *differ)
{
        while (differ && !LIST_EMPTY(&differ->applied))
                differ_forget(differ, LIST_FIRST(&differ->applied)->snapshot_id);
        free(differ);
}
