/* SPDX-License-Identifier: Apache-2.0 */
/* The whole import path: what is accepted exports whole, and nothing stays once it is refused or released. */
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/io.h"
#include "common/cleanup.h"
#include "store.h"

#define BLOCK 512
#define SUM_OFFSET 148

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Otherwise nearly every change to a header would end at its checksum. */
static void mend_header(char *block)
{
        unsigned sum = 0;

        if (memcmp(block + 257, "ustar", 5) != 0)
                return;

        memset(block + SUM_OFFSET, ' ', 8);
        for (size_t i = 0; i < BLOCK; i++)
                sum += (unsigned char) block[i];
        (void) snprintf(block + SUM_OFFSET, 7, "%06o", sum & 0777777);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
        const struct lamina_import_options options = { .struct_size = sizeof(options),
                                                       .flags = LAMINA_IMPORT_EPHEMERAL |
                                                                LAMINA_IMPORT_NO_SYNC,
                                                       .max_size = 1 << 20 };
        _cleanup_close_ int in = memfd_create("in", MFD_CLOEXEC), out = memfd_create("out", MFD_CLOEXEC);
        _cleanup_free_ char *tar = malloc(size + 1);
        lamina_store *store = fuzz_store();
        lamina_layer *layer;
        struct stat layers;

        memcpy(tar, data, size);
        for (size_t at = 0; at + BLOCK <= size; at += BLOCK)
                mend_header(tar + at);
        if (pwrite_all(in, tar, size, 0) < 0)
                abort();

        /* The export is compared with the DiffID. */
        if (lamina_import(store, in, &options, &layer) >= 0 &&
            (lamina_export_layer(layer, out, NULL) < 0 || lamina_release(layer) < 0)) {
                (void) fprintf(stderr, "%s\n", lamina_last_error());
                abort();
        }

        if (lamina_store_drain(store) < 0 || stat("/run/store/layers", &layers) < 0 || layers.st_nlink != 2)
                abort();
        return 0;
}
