/* SPDX-License-Identifier: Apache-2.0 */
#include "bus/remote.h"

/* This build has no bus client, so remote_open() fails and nothing else here is reached. */
#pragma GCC diagnostic ignored "-Wunused-parameter"

int remote_open(lamina_store *store, const struct lamina_store_options *options, bool root_given, int reason)
{
        return reason < 0 ? reason : error_set(-EOPNOTSUPP, "this build has no bus client");
}

void remote_close(lamina_store *store)
{
}

int remote_drain(lamina_store *store)
{
        return -EOPNOTSUPP;
}

int remote_create(lamina_store *store, const char *name, const char *parent,
                  const struct lamina_create_options *options, lamina_layer **ret)
{
        return -EOPNOTSUPP;
}

int remote_import(lamina_store *store, int fd, const struct lamina_import_options *options,
                  lamina_layer **ret)
{
        return -EOPNOTSUPP;
}

int remote_remove(lamina_store *store, const char *ref, const struct lamina_remove_options *options)
{
        return -EOPNOTSUPP;
}

int remote_set_labels(lamina_store *store, uint64_t id, const struct lamina_label *labels, size_t n_labels,
                      uint64_t flags)
{
        return -EOPNOTSUPP;
}

int remote_get(lamina_store *store, const char *ref, uint64_t id, lamina_layer **ret)
{
        return -EOPNOTSUPP;
}

int remote_release(lamina_layer *layer)
{
        return -EOPNOTSUPP;
}

int remote_mount(lamina_layer *layer, const struct lamina_mount_options *options, lamina_mountpoint **ret)
{
        return -EOPNOTSUPP;
}

int remote_unmount(lamina_mountpoint *mountpoint, uint64_t flags)
{
        return -EOPNOTSUPP;
}

int remote_unmount_lasting(lamina_store *store, uint64_t layer_id, const char *target, uint64_t flags)
{
        return -EOPNOTSUPP;
}

int remote_unmount_id(lamina_store *store, uint64_t mount_id, uint64_t flags)
{
        return -EOPNOTSUPP;
}

int remote_image_create(lamina_store *store, lamina_layer *top, const void *config, size_t config_size,
                        uint64_t *ret_id)
{
        return -EOPNOTSUPP;
}

int remote_image_config(lamina_store *store, uint64_t id, char **ret, size_t *ret_size)
{
        return -EOPNOTSUPP;
}

int remote_tag(lamina_store *store, const char *ref, const char *name)
{
        return -EOPNOTSUPP;
}

int remote_seal(lamina_layer *layer, const char *name, const struct lamina_snapshot_options *options)
{
        return -EOPNOTSUPP;
}

int remote_alias(lamina_store *store, const char *name, const char *parent, uint64_t source_id,
                 const struct lamina_snapshot_options *options)
{
        return -EOPNOTSUPP;
}

int remote_usage(lamina_store *store, uint64_t id, uint64_t *ret_size, uint64_t *ret_inodes)
{
        return -EOPNOTSUPP;
}
