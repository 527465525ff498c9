/* SPDX-License-Identifier: Apache-2.0 */
#include "layers/details.h"

#include "output/message.h"

static const struct {
        uint64_t flag;
        const char *name;
} layer_flags[] = {
        { LAMINA_INFO_VOLATILE, "volatile" },       { LAMINA_INFO_REMOVED, "removed" },
        { LAMINA_INFO_UNSYNCED, "unsynced" },       { LAMINA_INFO_UNVERIFIED, "unverified" },
        { LAMINA_INFO_DAMAGED, "damaged" },         { LAMINA_INFO_MEMORY, "memory" },
        { LAMINA_INFO_LOST_WRITES, "lost_writes" },
};

static int load_mounts(lamina_store *store, struct layer_details *details)
{
        struct lamina_mount_info mount = { .struct_size = sizeof(mount) };
        uint64_t cursor = 0;
        int r;

        while ((r = lamina_mount_next(store, details->info.id, &cursor, &mount)) > 0)
                *ARRAY_APPEND(details->mounts, details->n_mounts) = mount;
        return r;
}

int layer_details_load(lamina_store *store, uint64_t id, const struct tags *tags, unsigned flags,
                       struct layer_details *ret)
{
        struct lamina_info *info = &ret->info;
        int r;

        info->struct_size = ret->parent.struct_size = sizeof(*info);
        r = lamina_stat_id(store, id, info);
        if (r >= 0 && info->parent_id != 0)
                r = lamina_stat_id(store, info->parent_id, &ret->parent);
        if (r < 0)
                return r;
        ret->tags = tags_of(tags, id);

        ret->measured = info->kind != LAMINA_KIND_ACTIVE || (flags & DETAILS_MEASURE);
        if (info->kind == LAMINA_KIND_ACTIVE && ret->measured)
                r = lamina_usage(store, id, &info->size, &info->inodes);
        /* A layer whose memory is out of reach is still listed, so that it can be found and removed. */
        if (r == -ENOMEDIUM) {
                warn("%s", lamina_last_error());
                ret->measured = false;
                r = 0;
        }
        if (r < 0 || (flags & DETAILS_BRIEF))
                return r;

        r = lamina_get_labels(store, id, &ret->labels, &ret->n_labels);
        /* A damaged layer is still listed, so that it can be found and removed. */
        if (r < 0 && !(info->flags & LAMINA_INFO_DAMAGED))
                return r;
        return info->n_mounts > 0 ? load_mounts(store, ret) : 0;
}

void layer_details_free(struct layer_details *details)
{
        free(details->labels);
        free(details->mounts);
}

const char *layer_state(char buffer[LAYER_STATE_SIZE], uint64_t flags)
{
        char *end = stpcpy(buffer, "");

        for (size_t i = 0; i < ELEMENTSOF(layer_flags); i++)
                if (flags & layer_flags[i].flag)
                        end = stpcpy(stpcpy(end, end > buffer ? "," : ""), layer_flags[i].name);
        return buffer;
}

const char *form_name(uint64_t form)
{
        return form == LAMINA_FORM_SHARED ? "shared" : "directory";
}

const char *layer_form(const struct lamina_info *info)
{
        if (info->kind != LAMINA_KIND_COMMITTED || info->source_id != 0)
                return "";
        return form_name(info->flags & LAMINA_INFO_SHARED ? LAMINA_FORM_SHARED : LAMINA_FORM_DIRECTORY);
}

/* An active layer's size is measured on the disk. */
static uint64_t layer_disk_size(const struct lamina_info *info)
{
        return info->kind == LAMINA_KIND_ACTIVE ? info->size : info->disk_size;
}

/* A shared layer without a DiffID is being streamed. */
static bool is_disk_size_known(const struct lamina_info *info)
{
        return info->disk_size != 0 || !(info->diff_id[0] || (info->flags & LAMINA_INFO_SHARED));
}

void labels_write_json(struct json *json, const char *key, const struct lamina_label *labels, size_t n)
{
        json_begin_object(json, key);
        for (size_t i = 0; i < n; i++)
                json_string(json, labels[i].key, labels[i].value);
        json_end_object(json);
}

static void write_mount(struct json *json, const struct lamina_mount_info *mount)
{
        json_begin_object(json, NULL);
        json_id(json, "id", mount->id);
        json_optional(json, "path", mount->path);
        json_bool(json, "lasting", mount->flags & LAMINA_MOUNT_PERSIST);
        json_bool(json, "read_only", mount->flags & LAMINA_MOUNT_READ_ONLY);
        json_number_or_null(json, "pid", mount->pid, mount->pid != 0);
        json_id(json, "namespace", mount->mount_namespace);
        json_time(json, "created", mount->created_usec);
        json_end_object(json);
}

void layer_details_write_json(struct json *json, const struct layer_details *details)
{
        const struct lamina_info *info = &details->info;

        json_begin_object(json, NULL);
        json_id(json, "id", info->id);
        json_string(json, "name", info->name);
        json_optional(json, "keyspace", info->keyspace);
        tags_write_json(json, details->tags);
        json_string(json, "kind", lamina_kind_name(info->kind));
        json_optional(json, "chain_id", info->chain_id);
        json_optional(json, "diff_id", info->diff_id);
        json_optional(json, "image", details->image.info.digest);
        identity_write_json(json, &details->image);
        json_optional(json, "parent", details->parent.name);
        json_id(json, "parent_id", info->parent_id);
        json_number(json, "depth", info->depth);
        labels_write_json(json, "labels", details->labels, details->n_labels);
        json_number_or_null(json, "size", info->size, details->measured);
        json_number_or_null(json, "disk_size", layer_disk_size(info),
                            details->measured && is_disk_size_known(info));
        json_optional(json, "form", layer_form(info));
        json_number_or_null(json, "inodes", info->inodes, details->measured);
        json_number_or_null(json, "size_limit", info->size_limit, info->size_limit != 0);
        json_time(json, "created", info->created_usec);
        json_time(json, "updated", info->updated_usec);
        json_time(json, "used", info->used_usec);

        json_bool(json, "pinned", info->flags & LAMINA_INFO_PINNED);
        for (size_t i = 0; i < ELEMENTSOF(layer_flags); i++)
                json_bool(json, layer_flags[i].name, info->flags & layer_flags[i].flag);

        checkpoints_write_json(json, details->checkpoints);
        json_number(json, "handles", info->n_handles);
        json_begin_array(json, "mounts");
        for (size_t i = 0; i < details->n_mounts; i++)
                write_mount(json, &details->mounts[i]);
        json_end_array(json);
        json_end_object(json);
}

int image_details_load(lamina_store *store, uint64_t id, const struct tags *tags, struct image_details *ret)
{
        struct lamina_info layer = { .struct_size = sizeof(layer) };
        int r;

        ret->info.struct_size = sizeof(ret->info);
        r = lamina_image_stat_id(store, id, &ret->info);
        if (r < 0)
                return r;
        ret->tags = tags_of(tags, id);
        identity_init(&ret->identity, store, &ret->info);

        for (uint64_t next = ret->info.layer_id; next != 0; next = layer.parent_id) {
                r = lamina_stat_id(store, next, &layer);
                if (r < 0)
                        return r;
                memcpy(ARRAY_APPEND(ret->layers, ret->n_layers), layer.chain_id, LAMINA_DIGEST_SIZE);
        }
        return lamina_get_labels(store, id, &ret->labels, &ret->n_labels);
}

void image_details_free(struct image_details *details)
{
        free(details->layers);
        free(details->labels);
}

void image_details_write_json(struct json *json, const struct image_details *details)
{
        json_begin_object(json, NULL);
        json_id(json, "id", details->info.id);
        json_string(json, "digest", details->info.digest);
        identity_write_json(json, &details->identity);
        tags_write_json(json, details->tags);
        json_string(json, "chain_id", details->n_layers > 0 ? details->layers[0] : NULL);
        json_begin_array(json, "layers");
        for (size_t i = details->n_layers; i > 0; i--)
                json_string(json, NULL, details->layers[i - 1]);
        json_end_array(json);
        labels_write_json(json, "labels", details->labels, details->n_labels);
        json_id(json, "checkpoint_of", details->info.checkpoint_of);
        json_number(json, "size", details->info.size);
        json_time(json, "created", details->info.created_usec);
        json_time(json, "used", details->info.used_usec);
        json_end_object(json);
}
