/* SPDX-License-Identifier: Apache-2.0 */
/* The directories of an imported layer, which an engine mounts without Lamina's knowledge. */
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "support/layers.h"
#include "support/tar.h"

/* Without a tag, so that nothing in the store refers to it. */
static lamina_layer *import_bare(lamina_store *store)
{
        const int fd = tar_begin();
        lamina_layer *layer;

        tar_add_file(fd, "file", "sound");
        tar_end(fd);
        assert_ok(lamina_import(store, fd, NULL, &layer));
        close(fd);
        return layer;
}

static off_t size_of(int dir_fd, const char *path)
{
        struct stat st;

        assert_int_equal(fstatat(dir_fd, path, &st, 0), 0);
        return st.st_size;
}

/* The descriptor stands for the engine's mount, which also keeps the directory and not its path. */
static void test_healing_leaves_an_engine_its_files(void **state)
{
        struct scratch *scratch = *state;
        struct lamina_directories *directories;
        lamina_layer *layer = import_bare(scratch->store);
        int before, after;

        assert_ok(lamina_layer_directories(layer, &directories));
        lamina_release(layer);

        before = open(directories->lowers[0], O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        close(openat(before, "file", O_WRONLY | O_TRUNC | O_CLOEXEC));
        lamina_release(import_bare(scratch->store));
        (void) scratch_status(scratch->store);

        after = open(directories->lowers[0], O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        assert_int_equal(size_of(after, "file"), strlen("sound"));
        assert_int_equal(size_of(before, "file"), 0);

        close(after);
        close(before);
        free(directories);
}

int main(void)
{
        const struct CMUnitTest tests[] = {
                scratch_test(test_healing_leaves_an_engine_its_files),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
