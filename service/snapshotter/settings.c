/* SPDX-License-Identifier: Apache-2.0 */
#include "settings.h"

#define XXH_INLINE_ALL

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <xxhash.h>

#include "common/cleanup.h"

#define PLAIN_HTTP "plain-http="

/* One of the comma-separated parts. */
struct part {
        const char *text;
        size_t length;
};

static bool part_copy(struct part part, char *buffer, size_t size)
{
        if (part.length == 0 || part.length >= size)
                return false;

        *(char *) mempcpy(buffer, part.text, part.length) = '\0';
        return true;
}

static bool part_is(struct part part, const char *word)
{
        return part.length == strlen(word) && memcmp(part.text, word, part.length) == 0;
}

static bool part_skip(struct part *part, const char *prefix)
{
        size_t length = strlen(prefix);

        if (part->length < length || memcmp(part->text, prefix, length) != 0)
                return false;

        *part = (struct part){ part->text + length, part->length - length };
        return true;
}

/* Moves on to the next part, if there is one. */
static bool part_next(struct part *part)
{
        if (!part->text[part->length])
                return false;

        part->text += part->length + 1;
        part->length = strcspn(part->text, ",");
        return true;
}

static const char *parse_setting(struct part part, struct settings *settings)
{
        if (part_is(part, "volatile")) {
                settings->is_volatile = true;
        } else if (part_is(part, "pull")) {
                settings->pull = true;
        } else if (part_skip(&part, PLAIN_HTTP)) {
                if (part.length == 0 || strcspn(part.text, ",/@ ") != part.length)
                        return "plain-http takes HOST or HOST:PORT";
        } else if (part_skip(&part, "keyspace=")) {
                settings->repeats_keyspace = settings->keyspace[0];
                if (!part_copy(part, settings->keyspace, sizeof(settings->keyspace)))
                        return "a keyspace's name has 1 to 63 bytes";
        } else if (part_skip(&part, "containerd-root=")) {
                settings->repeats_containerd_root = settings->containerd_root[0];
                if (part.text[0] != '/' ||
                    !part_copy(part, settings->containerd_root, sizeof(settings->containerd_root)))
                        return "containerd-root takes an absolute path";
        } else if (part_skip(&part, "share=")) {
                settings->repeats_share = settings->sharing != SHARING_DEFAULT;
                if (!part_is(part, "yes") && !part_is(part, "no"))
                        return "share is yes or no";
                settings->sharing = part_is(part, "yes") ? SHARING_YES : SHARING_NO;
        } else {
                return "the settings are containerd-root=DIR, keyspace=NAME, pull, plain-http=HOST[:PORT], share=yes|no and volatile";
        }
        return NULL;
}

const char *settings_parse(const char *spec, struct settings *ret)
{
        struct settings settings = { .address.sun_family = AF_UNIX, .spec = spec };
        struct part part = { spec, strcspn(spec, ",") };

        if (!part_copy(part, settings.address.sun_path, sizeof(settings.address.sun_path)))
                return "a socket's path has 1 to 107 bytes";

        while (part_next(&part)) {
                const char *reason = parse_setting(part, &settings);

                if (reason)
                        return reason;
        }
        if (settings.pull && settings.sharing == SHARING_NO)
                return "pull gives containerd layers from the store, which share=no forbids";
        if (!settings.pull && strstr(spec, "," PLAIN_HTTP))
                return "plain-http is only for pull";

        *ret = settings;
        return NULL;
}

bool settings_is_plain_http(const struct settings *settings, const char *image)
{
        struct part part = { settings->spec, strcspn(settings->spec, ",") };

        while (part_next(&part))
                if (part_skip(&part, PLAIN_HTTP) && strncasecmp(image, part.text, part.length) == 0 &&
                    image[part.length] == '/')
                        return true;
        return false;
}

/*
 * containerd removes every snapshot that it does not know, so no two sockets may have the same default.
 * Stores hold these names: the formula can never change.
 */
int settings_complete(struct settings *settings)
{
        _cleanup_free_ char *path = NULL;

        if (!settings->containerd_root[0])
                (void) stpcpy(settings->containerd_root, "/var/lib/containerd");
        if (settings->keyspace[0])
                return 0;

        path = realpath(settings->address.sun_path, NULL);
        if (!path)
                return -errno;

        snprintf(settings->keyspace, sizeof(settings->keyspace), "containerd-%012" PRIx64,
                 (uint64_t) XXH64(path, strlen(path), 0) >> 16);
        return 0;
}
