/* SPDX-License-Identifier: Apache-2.0 */
/* What a client saw, or left on the disk, may be outdated at once: slots are reused and trees replaced. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "content/content.h"
#include "core/directory.h"
#include "core/entry.h"
#include "core/settings.h"
#include "kernel/overlay.h"
#include "support/layers.h"
#include "support/stops.h"
#include "support/tar.h"

static void test_a_torn_successor_does_not_bring_a_removed_layer_back(void **state)
{
        struct scratch *scratch = *state;
        lamina_store *store = scratch->store;
        char directory[DIRECTORY_PATH_SIZE], segment[PATH_MAX], garbage[SECTOR_SIZE];
        lamina_layer *layer;
        slot_id id;

        assert_ok(layer_create(store, "removed", NULL, 0, &layer));
        layer_write(layer, "file", "text");
        id = lamina_layer_id(layer);
        assert_ok(lamina_release(layer));

        /* The power cut comes before the directory's deletion is on the disk. */
        directory_path(store, id, NULL, directory);
        assert_int_equal(renameat(store->layers_fd, directory, store->root_fd, "aside"), 0);
        assert_ok(lamina_remove(store, "removed", NULL));
        assert_int_equal(scratch_status(store).n_layers, 0);
        assert_int_equal(renameat(store->root_fd, "aside", store->layers_fd, directory), 0);

        /* It tears the first record of the slot's next entry, whose copies are written at once. */
        memset(garbage, 0x5a, sizeof(garbage));
        for (unsigned copy = 0; copy < 2; copy++)
                assert_int_equal(pwrite(store->table.fd, garbage, sizeof(garbage),
                                        (off_t) table_offset(slot_id_index(id), copy)),
                                 sizeof(garbage));

        (void) snprintf(segment, sizeof(segment), "%s", store->segment_path);
        lamina_store_close(TAKE_PTR(scratch->store));
        assert_int_equal(unlink(segment), 0);
        scratch->store = scratch_open(scratch);

        assert_int_equal(scratch_status(scratch->store).n_layers, 0);
        assert_store_empty(scratch);
}

static lamina_layer *import_bare(lamina_store *store)
{
        const int fd = tar_begin();
        lamina_layer *layer;

        tar_add_file(fd, "file", "text");
        tar_end(fd);
        assert_ok(lamina_import(store, fd, NULL, &layer));
        close(fd);
        return layer;
}

static void stop_with_an_overlay(void *userdata, unsigned index)
{
        const struct scratch *scratch = userdata;
        struct lamina_mount_options options = { .struct_size = sizeof(options) };
        lamina_store *store = scratch_open(scratch);
        lamina_mountpoint *mountpoint;
        char target[128], file[160];
        lamina_layer *layer;

        (void) index;
        (void) snprintf(target, sizeof(target), "%s/target", scratch->directory);
        (void) snprintf(file, sizeof(file), "%s/file", target);
        assert_int_equal(mkdir(target, 0700), 0);
        options.target = target;

        layer = import_bare(store);
        stop_at_point("overlay-created");
        assert_ok(lamina_mount(layer, &options, &mountpoint));
        assert_int_equal(access(file, F_OK), 0);
        lamina_store_close(store);
}

static void test_a_mount_shows_the_tree_that_a_repair_has_brought_meanwhile(void **state)
{
        struct scratch *scratch = *state;
        lamina_store *store = scratch->store;
        lamina_layer *layer;
        pid_t mounter;
        slot_id id;

        needs_crash_points();
        if (!overlay_has_new_options())
                skip();

        assert_ok(settings_set(store, SETTING_LAYER_FORM, LAMINA_FORM_DIRECTORY));

        /* An image would link to the layer, for whose sake a repair keeps the old tree. */
        layer = import_bare(store);
        id = lamina_layer_id(layer);
        mounter = child_start_stopped(stop_with_an_overlay, scratch);

        assert_ok(entry_begin(store, id, OPERATION_CHECK));
        assert_ok(content_set_flags(store, id, RECORD_DAMAGED, 0));
        entry_end(store, id);
        assert_ok(lamina_release(import_bare(store)));

        child_finish(mounter);
        assert_ok(lamina_release(layer));
}

int main(void)
{
        const struct CMUnitTest tests[] = {
                scratch_test(test_a_torn_successor_does_not_bring_a_removed_layer_back),
                scratch_test(test_a_mount_shows_the_tree_that_a_repair_has_brought_meanwhile),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
