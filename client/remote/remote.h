/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The changes of a client that cannot attach for writing, made through the service. Each stands in for the
 * public call of the same name, which has checked the store and read the options into a full-sized struct.
 * Reads need no stand-in: they work on the read-only mapping.
 */
#pragma once

#include "base/stream.h"
#include "core/store.h"

/*
 * Sets `remote`, `segment`, `id`, `root` and `segment_path`. `store->root` is the store that was asked for,
 * or the default one without `root_given`. `reason` is why attaching directly failed, with its message set,
 * or 0.
 */
int remote_open(lamina_store *store, const struct lamina_store_options *options, bool root_given, int reason);
void remote_close(lamina_store *store);

int remote_drain(lamina_store *store);

int remote_create(lamina_store *store, const char *name, const char *parent,
                  const struct lamina_create_options *options, lamina_layer **ret);
int remote_import(lamina_store *store, int fd, const struct lamina_import_options *options,
                  lamina_layer **ret);
int remote_import_source(lamina_store *store, struct source *source,
                         const struct lamina_import_options *options, lamina_layer **ret);

int remote_remove(lamina_store *store, const char *ref, const struct lamina_remove_options *options);
int remote_image_set_pushed(lamina_store *store, uint64_t id);
int remote_set_labels_ref(lamina_store *store, const char *ref, const struct lamina_label *labels,
                          size_t n_labels, uint64_t flags);
int remote_set_labels(lamina_store *store, uint64_t id, const struct lamina_label *labels, size_t n_labels,
                      uint64_t flags);

/* By ref, or with NULL by id. Releasing frees the handle, whatever the result. */
int remote_get(lamina_store *store, const char *ref, uint64_t id, lamina_layer **ret);
int remote_release(lamina_layer *layer);

/* Mountpoints come from mountpoint_new(); lamina_unmount() frees them after this succeeds. */
int remote_mount(lamina_layer *layer, const struct lamina_mount_options *options, lamina_mountpoint **ret);
int remote_unmount(lamina_mountpoint *mountpoint, uint64_t flags);
int remote_unmount_lasting(lamina_store *store, uint64_t layer_id, const char *target, uint64_t flags);
int remote_unmount_id(lamina_store *store, uint64_t mount_id, uint64_t flags);

int remote_image_create(lamina_store *store, lamina_layer *top, const void *config, size_t config_size,
                        uint64_t flags, uint64_t *ret_id);
int remote_image_config(lamina_store *store, uint64_t id, char **ret, size_t *ret_size);
int remote_layer_config(lamina_store *store, uint64_t id, char **ret, size_t *ret_size);
int remote_image_platform(lamina_store *store, uint64_t id, char *ret);
int remote_image_add_manifest(lamina_store *store, uint64_t id, const void *manifest, size_t size,
                              const struct lamina_manifest_options *options);
int remote_image_manifest(lamina_store *store, const char *digest, char **ret, size_t *ret_size);
int remote_tag(lamina_store *store, const char *ref, const char *name);

int remote_directories(lamina_layer *layer, struct lamina_directories **ret);
int remote_seal(lamina_layer *layer, const char *name, const struct lamina_snapshot_options *options);
int remote_alias(lamina_store *store, const char *name, const char *parent, uint64_t source_id,
                 const struct lamina_snapshot_options *options);
int remote_usage(lamina_store *store, uint64_t id, uint64_t *ret_size, uint64_t *ret_inodes);
