/* SPDX-License-Identifier: Apache-2.0 */
/* Telling containerd how to mount a snapshot. */
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "differ.h"
#include "id-map.h"
#include "snapshots.h"
#include "volatile.h"

#define OPTIONS_MAX 12

struct options {
        char *items[OPTIONS_MAX];
        size_t n;
        bool incomplete; /* for want of memory */
};

/* The host's ids for the container's root. */
struct owner {
        uint32_t uid;
        uint32_t gid;
};

static void options_clear(struct options *options)
{
        for (size_t i = 0; i < options->n; i++)
                free(options->items[i]);
}

_printf_(2, 3) static void options_add(struct options *options, const char *format, ...)
{
        va_list arguments;

        va_start(arguments, format);
        if (options->n < OPTIONS_MAX && vasprintf(&options->items[options->n], format, arguments) >= 0)
                options->n++;
        else
                options->incomplete = true;
        va_end(arguments);
}

/* Until the module is loaded there is no telling. */
static bool may_be_on(const char *parameter)
{
        _cleanup_close_ int fd = open(parameter, O_RDONLY | O_CLOEXEC);
        char value;

        return fd < 0 || read(fd, &value, 1) != 1 || value != 'N';
}

void snapshots_read_overlay_defaults(struct snapshots *snapshots)
{
        snapshots->metacopy_by_default = may_be_on("/sys/module/overlay/parameters/metacopy");
        snapshots->redirect_by_default = may_be_on("/sys/module/overlay/parameters/redirect_dir");
}

static int read_root_id(struct grpc_call *call, const struct labels *labels, const char *key, uint32_t *ret)
{
        int r = id_map_root(labels_get(labels, key), ret);

        if (r < 0)
                return grpc_call_fail(call, GRPC_INVALID_ARGUMENT, "invalid label %s: %s", key,
                                      r == -ENOENT ? "it does not map root"
                                                   : "expected INSIDE:OUTSIDE:COUNT[,...]");
        return 0;
}

static int read_owner(struct grpc_call *call, const struct labels *labels, struct owner *owner)
{
        if (read_root_id(call, labels, LABEL_UID_MAP, &owner->uid) < 0)
                return -1;
        return read_root_id(call, labels, LABEL_GID_MAP, &owner->gid);
}

int snapshots_check_id_maps(struct grpc_call *call, const struct labels *labels)
{
        struct owner owner;

        return read_owner(call, labels, &owner);
}

/*
 * A containerd that does not know that we can map ids makes a copy of the image with other owners, and still
 * sends the labels. Mapping that copy would shift them twice.
 */
static bool is_shifted(const struct lamina_directories *directories, struct owner owner)
{
        struct stat root;

        return (owner.uid != 0 || owner.gid != 0) && directories->n_lowers > 0 &&
               stat(directories->lowers[0], &root) == 0 && root.st_uid == owner.uid &&
               root.st_gid == owner.gid;
}

/* containerd takes these two out, and maps the lower directories itself. */
static void add_id_maps(struct options *options, const struct labels *labels)
{
        const char *uid_map = labels_get(labels, LABEL_UID_MAP), *gid_map = labels_get(labels, LABEL_GID_MAP);

        if (uid_map)
                options_add(options, "uidmap=%s", uid_map);
        if (gid_map)
                options_add(options, "gidmap=%s", gid_map);
}

static void add_lowers(struct options *options, const struct lamina_directories *directories)
{
        _cleanup_free_ char *joined = NULL;
        size_t size = 1;
        char *end;

        for (size_t i = 0; i < directories->n_lowers; i++)
                size += 1 + strlen(directories->lowers[i]);

        end = joined = calloc(1, size);
        if (!joined) {
                options->incomplete = true;
                return;
        }

        for (size_t i = 0; i < directories->n_lowers; i++)
                end = stpcpy(stpcpy(end, i > 0 ? ":" : ""), directories->lowers[i]);
        options_add(options, "lowerdir=%s", joined);
}

static void add_overlay(struct options *options, const struct snapshots *snapshots,
                        const struct lamina_directories *directories, bool is_volatile)
{
        /*
         * An upper directory must be a plain diff. BuildKit gives up its fast differ at an option that it
         * does not know, so the last two are stated only where they change something. userxattr implies them.
         */
        options_add(options, "index=off");
        if (directories->user_xattr)
                options_add(options, "userxattr");
        if (!directories->user_xattr && snapshots->metacopy_by_default)
                options_add(options, "metacopy=off");
        if (!directories->user_xattr && snapshots->redirect_by_default)
                options_add(options, "redirect_dir=off");

        if (directories->upper) {
                if (is_volatile)
                        options_add(options, "volatile");
                options_add(options, "workdir=%s", directories->work);
                options_add(options, "upperdir=%s", directories->upper);
        }
        add_lowers(options, directories);
}

/* containerd maps no upper directory, so its root must belong to the container's root, also after a power
 * cut. */
static int give_upper(struct grpc_call *call, const char *upper, struct owner owner)
{
        _cleanup_close_ int fd = open(upper, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);

        if (fd < 0 || fchown(fd, owner.uid, owner.gid) < 0 || fsync(fd) < 0)
                return grpc_call_fail(call, GRPC_UNKNOWN, "cannot give %s to %u:%u: %m", upper, owner.uid,
                                      owner.gid);
        return 0;
}

static int send_mount(struct grpc_call *call, const char *type, const char *source, struct options *options)
{
        Wire__MountResponse response = WIRE__MOUNT_RESPONSE__INIT;
        Wire__Mount mount = WIRE__MOUNT__INIT;

        if (options->incomplete)
                return grpc_call_out_of_memory(call);

        mount.type = (char *) type;
        mount.source = (char *) source;
        mount.options = options->items;
        mount.n_options = options->n;
        response.mount = &mount;
        return grpc_call_send(call, &response.base);
}

static int describe_mount(struct grpc_call *call, const struct snapshots *snapshots, lamina_layer *layer,
                          const struct labels *labels, bool is_new)
{
        _cleanup_free_ struct lamina_directories *directories = NULL;
        _cleanup_(options_clear) struct options options = {};
        struct owner owner;
        bool is_volatile = false;
        int r;

        r = lamina_layer_directories(layer, &directories);
        if (r < 0)
                return snapshots_fail(call, r);

        if (read_owner(call, labels, &owner) < 0)
                return -1;
        if (!is_shifted(directories, owner))
                add_id_maps(&options, labels);
        if (is_new && directories->upper && options.n > 0 && give_upper(call, directories->upper, owner) < 0)
                return -1;

        /* Overlayfs needs two directories. */
        if (directories->n_lowers + (directories->upper != NULL) == 1) {
                options_add(&options, "%s", directories->upper ? "rw" : "ro");
                options_add(&options, "rbind");
                return send_mount(call, "bind", directories->upper ?: directories->lowers[0], &options);
        }

        if (directories->upper && !is_new)
                is_volatile = volatile_renew(directories->work);
        else if (directories->upper && snapshots->settings->is_volatile &&
                 !labels_get(labels, LABEL_CHAIN_ID))
                is_volatile = volatile_begin(directories->work);

        add_overlay(&options, snapshots, directories, is_volatile);
        return send_mount(call, "overlay", "overlay", &options);
}

int snapshots_send_first_mount(struct grpc_call *call, const struct snapshots *snapshots, lamina_layer *layer,
                               const struct labels *labels)
{
        return describe_mount(call, snapshots, layer, labels, true);
}

int snapshots_mounts(struct grpc_call *call, const void *message, void *userdata)
{
        _cleanup_layer_ lamina_layer *layer = NULL;
        _cleanup_labels_ struct labels labels = {};
        const struct snapshots *snapshots = userdata;
        const Wire__KeyRequest *request = message;
        struct lamina_info info;

        if (snapshots_find(call, snapshots, request->key, &info, &layer) < 0)
                return -1;
        if (info.kind == LAMINA_KIND_COMMITTED)
                return grpc_call_fail(call, GRPC_FAILED_PRECONDITION,
                                      "cannot mount \"%s\": it is committed (make a view of it)",
                                      request->key);

        if (differ_refuse_applied(call, snapshots, &info) < 0 ||
            labels_of(call, snapshots, info.id, &labels) < 0)
                return -1;
        return describe_mount(call, snapshots, layer, &labels, false);
}
