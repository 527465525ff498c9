/* SPDX-License-Identifier: Apache-2.0 */
#include "core/kept-config.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/digest.h"
#include "base/io.h"
#include "base/text.h"
#include "base/walk.h"
#include "core/directory.h"
#include "shm/crash.h"
#include "shm/link.h"

struct sweep {
        struct walker walker;
        const lamina_store *store;
        slot_id top;
        slot_id dying;
        bool dying_is_needed; /* known beforehand, since each answer takes a pass over all links */
};

static char *kept_path(const lamina_store *store, slot_id keeper, slot_id image,
                       char buffer[static DIRECTORY_PATH_SIZE])
{
        char name[sizeof(LAYER_KEPT_CONFIG) + 16];

        (void) snprintf(name, sizeof(name), LAYER_KEPT_CONFIG "%" PRIx64, image);
        return directory_path(store, keeper, name, buffer);
}

/* A slot that has no record yet may be about to name the image. */
static bool is_needed(const lamina_store *store, slot_id top, slot_id image)
{
        for (uint32_t index = 0; (index = link_next(store->segment, top, index)) != 0;) {
                struct slot_view view;
                struct entry child;

                if (slot_peek(store->segment, index, &view) >= 0 && view.state != SLOT_DYING &&
                    (entry_peek(store, view.id, &child) < 0 || record_base_image(&child.record) == image))
                        return true;
        }
        return false;
}

int kept_config_link(const lamina_store *store, slot_id image, slot_id keeper)
{
        char path[DIRECTORY_PATH_SIZE];
        int r;

        if (linkat(store->layers_fd, DIRECTORY_PATH(store, image, IMAGE_CONFIG), store->layers_fd,
                   kept_path(store, keeper, image, path), 0) < 0)
                return errno == EEXIST ? 0 : -errno;
        CRASH_POINT("config-kept");

        /* So that the next attempt does not take it for flushed. */
        r = directory_flush(store->layers_fd, DIRECTORY_PATH(store, keeper, NULL));
        if (r < 0)
                (void) unlinkat(store->layers_fd, path, 0);
        return r;
}

static bool is_alive(const lamina_store *store, slot_id image)
{
        struct slot_view view;

        return slot_peek(store->segment, slot_id_index(image), &view) >= 0 && view.id == image &&
               view.state != SLOT_DYING;
}

static bool must_stay(const struct sweep *sweep, slot_id image)
{
        if (image == sweep->dying)
                return sweep->dying_is_needed;
        return is_alive(sweep->store, image) || is_needed(sweep->store, sweep->top, image);
}

static int drop_if_unneeded(struct walker *walker, int dir_fd, const char *name, unsigned type)
{
        const struct sweep *sweep = (struct sweep *) walker;
        const char *hex = text_after(name, LAYER_KEPT_CONFIG);
        slot_id image = hex ? strtoull(hex, NULL, 16) : 0;
        struct entry top;

        (void) type;
        if (image != 0 && !must_stay(sweep, image) && entry_peek(sweep->store, sweep->top, &top) >= 0 &&
            record_base_image(&top.record) != image)
                (void) unlinkat(dir_fd, name, 0);
        return WALK_SKIP;
}

int kept_config_bequeath(lamina_store *store, const struct entry *image)
{
        struct sweep sweep = {
                { .visit = drop_if_unneeded }, store, image->record.parent, image->view.id, false
        };
        int r;

        if (sweep.top == 0)
                return 0;

        sweep.dying_is_needed = is_needed(store, sweep.top, sweep.dying);
        (void) walk(store->layers_fd, DIRECTORY_PATH(store, sweep.top, NULL), &sweep.walker);

        /* An image of the first release has no link yet. The config is gone when a deletion is repeated. */
        r = sweep.dying_is_needed ? kept_config_link(store, image->view.id, sweep.top) : 0;
        return r < 0 && r != -ENOENT ? error_errno(r, "cannot keep the config for the layers made from it")
                                     : 0;
}

int kept_config_adopt(lamina_store *store, slot_id layer, slot_id image)
{
        int r = directory_make(store, layer);

        if (r < 0)
                return r;

        r = kept_config_link(store, image, layer) ?: directory_flush(store->layers_fd, ".");
        return r < 0 ? error_errno(r, "cannot keep the config of its image") : 0;
}

int kept_config_verify(const lamina_store *store, slot_id image, struct bytes config)
{
        struct digest digest;
        struct entry entry;
        int r;

        if (entry_peek(store, image, &entry) < 0)
                return 0;

        r = digest_compute(config.data, config.size, &digest);
        if (r >= 0 && strcmp(DIGEST_TEXT(&digest), entry.record.name) != 0)
                return error_set(-EBADMSG, "the config of the image %s is damaged (pull or import it again)",
                                 entry.record.name);
        return r;
}

/* In this order, since the link is made before the image's own name for the file goes. */
int kept_config_read(const lamina_store *store, slot_id image, slot_id keeper, char **ret, size_t *ret_size)
{
        char path[DIRECTORY_PATH_SIZE];
        int r;

        r = file_read(store->layers_fd, DIRECTORY_PATH(store, image, IMAGE_CONFIG), IMAGE_CONFIG_MAX, ret,
                      ret_size);
        if (r != -ENOENT)
                return r;
        return file_read(store->layers_fd, kept_path(store, keeper, image, path), IMAGE_CONFIG_MAX, ret,
                         ret_size);
}
