/* SPDX-License-Identifier: Apache-2.0 */
/* The snapshotter's parsers of text: filters, keys, id maps and settings. Links lamina-snapshotter. */
#include <string.h>

#include "common/cleanup.h"
#include "snapshotter/filter.h"
#include "snapshotter/id-map.h"
#include "snapshotter/key.h"
#include "snapshotter/settings.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void try_filter(char *text)
{
        _cleanup_(filter_freep) struct filter *filter = NULL;
        Wire__Label label = WIRE__LABEL__INIT, *labels[] = { &label };
        Wire__Info info = WIRE__INFO__INIT;
        struct filter_error error = {};

        if (filter_parse(&text, 1, &filter, &error) < 0) {
                if (!error.reason[0] || error.offset > strlen(text))
                        abort();
                return;
        }

        label.key = label.value = info.name = (char *) "a.b";
        info.labels = labels;
        info.n_labels = 1;
        filter_match(filter, &info);
}

static void try_key(const char *text)
{
        char name[KEY_SIZE], key[KEY_SIZE];

        key_from_name(text, key);
        if (key_to_name(text, name) < 0)
                return;

        key_from_name(name, key);
        if (strcmp(key, text) != 0)
                abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
        _cleanup_free_ char *text = strndup((const char *) data, size);
        struct settings settings;
        uint32_t root;

        try_filter(text);
        try_key(text);
        settings_parse(text, &settings);
        if (id_map_root(text, &root) == 0 && text[strspn(text, "0123456789:,")])
                abort();
        return 0;
}
