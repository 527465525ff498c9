/* SPDX-License-Identifier: Apache-2.0 */
/* From containerd's keys to layers, and from the library's errors to containerd's. */
#include <string.h>

#include "log.h"
#include "snapshots.h"

static enum grpc_status status_from_errno(int code)
{
        switch (-code) {
        case ENOENT:
        case ESTALE:
                return GRPC_NOT_FOUND;
        case EEXIST:
                return GRPC_ALREADY_EXISTS;
        case EINVAL:
        case E2BIG:
        case ENAMETOOLONG:
                return GRPC_INVALID_ARGUMENT;
        case EBUSY:
        case ENOTEMPTY:
                return GRPC_FAILED_PRECONDITION;
        case ENOSPC:
        case EDQUOT:
        case ENOMEM:
                return GRPC_RESOURCE_EXHAUSTED;
        case EACCES:
        case EPERM:
                return GRPC_PERMISSION_DENIED;
        case ETIMEDOUT:
                return GRPC_UNAVAILABLE;
        case EBADMSG:
                return GRPC_DATA_LOSS;
        default:
                return GRPC_UNKNOWN;
        }
}

void snapshots_set_status(struct grpc_call *call, int code)
{
        enum grpc_status status = status_from_errno(code);

        /* The rest are answers to containerd, not news for the operator. */
        if (status != GRPC_NOT_FOUND && status != GRPC_ALREADY_EXISTS && status != GRPC_INVALID_ARGUMENT &&
            status != GRPC_FAILED_PRECONDITION)
                log_warning("%s", lamina_last_error());

        grpc_call_set_status(call, status, "%s", lamina_last_error());
}

int snapshots_name(struct grpc_call *call, const char *key, char name[KEY_SIZE])
{
        if (key_to_name(key, name) < 0)
                return grpc_call_fail(call, GRPC_INVALID_ARGUMENT, "a snapshot's key has 1 to %d bytes",
                                      LAMINA_NAME_MAX);
        return 0;
}

int snapshots_find(struct grpc_call *call, const struct snapshots *snapshots, const char *key,
                   struct lamina_info *info, lamina_layer **ret_layer)
{
        char name[KEY_SIZE];
        int r = -ENOENT;

        info->struct_size = sizeof(*info);
        if (key_to_name(key, name) == 0)
                r = lamina_stat(snapshots->store, name, info);

        /* A ref may also be a tag or part of a ChainID. */
        if (r == -ENOENT || r == -EINVAL ||
            (r >= 0 &&
             (strcmp(info->keyspace, snapshots->settings->keyspace) != 0 || strcmp(info->name, name) != 0)))
                return grpc_call_fail(call, GRPC_NOT_FOUND, "snapshot \"%s\" does not exist", key);

        if (r >= 0 && ret_layer)
                r = lamina_get_id(snapshots->store, info->id, ret_layer);
        return r < 0 ? snapshots_fail(call, r) : 0;
}

lamina_layer *snapshots_get_imported(lamina_store *native, const char *chain_id)
{
        _cleanup_layer_ lamina_layer *layer = NULL;
        struct lamina_info info = { .struct_size = sizeof(info) };

        if (lamina_get(native, chain_id, &layer) < 0 ||
            lamina_stat_id(native, lamina_layer_id(layer), &info) < 0)
                return NULL;
        if (strcmp(info.chain_id, chain_id) != 0 || (info.flags & LAMINA_INFO_DAMAGED))
                return NULL;

        return TAKE_PTR(layer);
}
