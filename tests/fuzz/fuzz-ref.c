/* SPDX-License-Identifier: Apache-2.0 */
/* Names and refs: a layer is found under the name that it was given, and no other text finds it. */
#include <string.h>

#include "common/cleanup.h"
#include "core/docker-names.h"
#include "store.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
        const struct lamina_create_options options = { .struct_size = sizeof(options),
                                                       .flags = LAMINA_CREATE_EPHEMERAL };
        _cleanup_free_ char *name = strndup((const char *) data, size);
        struct lamina_info info = { .struct_size = sizeof(info) };
        lamina_store *store = fuzz_store();
        struct spellings spellings;
        lamina_layer *layer;

        if (lamina_stat(store, name, &info) >= 0)
                abort();
        if (lamina_create(store, name, NULL, &options, &layer) < 0)
                return 0;

        if (lamina_stat(store, name, &info) < 0 || strcmp(info.name, name) != 0)
                abort();

        /* Only tags have other spellings. */
        spellings_init(&spellings, name);
        for (unsigned i = 0; i < SPELLINGS_ALL; i++) {
                const char *other = spellings_get(&spellings, i);

                if (other && strcmp(other, name) != 0 && lamina_stat(store, other, &info) >= 0)
                        abort();
        }

        (void) lamina_release(layer);
        return 0;
}
