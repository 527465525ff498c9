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
        struct docker_names forms;
        lamina_layer *layer;

        if (lamina_stat(store, name, &info) >= 0)
                abort();
        if (lamina_create(store, name, NULL, &options, &layer) < 0)
                return 0;

        if (lamina_stat(store, name, &info) < 0 || strcmp(info.name, name) != 0)
                abort();

        /* Only tags have short forms. */
        docker_names_of(name, &forms);
        for (size_t i = 0; i < forms.n; i++)
                if (lamina_stat(store, forms.names[i], &info) >= 0)
                        abort();

        (void) lamina_release(layer);
        return 0;
}
