/* SPDX-License-Identifier: Apache-2.0 */
#include "support/scratch.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "support/tar.h"

int scratch_setup(void **state)
{
        struct scratch *scratch = calloc(1, sizeof(*scratch));

        if (!scratch)
                return -1;
        *state = scratch;

        (void) snprintf(scratch->directory, sizeof(scratch->directory), "/tmp/scratch-XXXXXX");
        assert_non_null(mkdtemp(scratch->directory));
        (void) snprintf(scratch->root, sizeof(scratch->root), "%s/store", scratch->directory);
        scratch->store = scratch_open(scratch);
        return 0;
}

int scratch_teardown(void **state)
{
        struct scratch *scratch = *state;
        uint64_t n_pending;

        scratch_reopen(scratch);
        n_pending = scratch_status(scratch->store).n_pending;
        lamina_store_close(scratch->store);
        assert_ok(lamina_store_destroy(scratch->root));
        free(scratch);

        assert_int_equal(n_pending, 0);
        return 0;
}

lamina_store *scratch_open(const struct scratch *scratch)
{
        lamina_store *store = NULL;

        assert_ok(lamina_store_open(scratch->root, NULL, &store));
        return store;
}

void scratch_reopen(struct scratch *scratch)
{
        lamina_store_close(scratch->store);
        scratch->store = NULL;
        scratch->store = scratch_open(scratch);
}

struct lamina_status scratch_status(lamina_store *store)
{
        struct lamina_status status = { .struct_size = sizeof(status) };

        assert_ok(lamina_store_reap(store));
        assert_ok(lamina_store_drain(store));
        assert_ok(lamina_store_status(store, &status));
        return status;
}

void scratch_import(lamina_store *store, const char *tag, const char *parent)
{
        struct lamina_import_options options = { .struct_size = sizeof(options),
                                                 .parent = parent,
                                                 .tag = tag };
        char path[100];
        int fd = tar_begin();

        (void) snprintf(path, sizeof(path), "etc/%s", tag);
        tar_add_directory(fd, "etc");
        tar_add_file(fd, path, tag);
        tar_end(fd);

        assert_ok(lamina_import(store, fd, &options, NULL));
        close(fd);
}
