/* SPDX-License-Identifier: Apache-2.0 */
/* The text in a store and in its messages: settings, directory names, digests and escaping. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/io.h"
#include "base/text.h"
#include "core/directory.h"
#include "core/settings.h"
#include "store.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Whatever the file holds, a setting can be set again. */
static void try_settings(const uint8_t *data, size_t size)
{
        lamina_store *store = fuzz_store();
        uint64_t values[N_SETTINGS];

        if (file_write_flushed(store->root_fd, STORE_SETTINGS, data, size) < 0)
                abort();

        (void) settings_load(store, values);
        if (lamina_set_setting(store, "pull-grace-usec", 7) < 0)
                abort();
        (void) settings_load(store, values);
        if (values[SETTING_PULL_GRACE_USEC] != 7)
                abort();
}

/* No two names stand for one directory. */
static void try_directory(const char *text)
{
        bool is_volatile = false;
        slot_id id = directory_parse(text, &is_volatile);
        char name[32];

        (void) snprintf(name, sizeof(name), "%" PRIx64, id);
        if (id != 0 && (strcmp(name, text + is_volatile) != 0 || (is_volatile && !strchr("vm", text[0]))))
                abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
        _cleanup_free_ char *text = strndup((const char *) data, size);
        struct digest digest;
        char escaped[24];

        if (digest_parse(text, &digest) && strcmp(DIGEST_TEXT(&digest), text) != 0)
                abort();
        if (utf8_escape(escaped, sizeof(escaped), text) != strlen(escaped) || !text_is_plain(escaped))
                abort();

        try_directory(text);
        try_settings(data, size);
        return 0;
}
