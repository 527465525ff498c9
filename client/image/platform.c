/* SPDX-License-Identifier: Apache-2.0 */
#include "image/platform.h"

#include <stdio.h>
#include <string.h>
#include <sys/utsname.h>

#include "base/error.h"
#include "base/text.h"

#define FIT_UNSTATED 1
#define FIT_EXACT 1000

static const struct {
        const char *alias, *architecture, *variant;
} aliases[] = {
        { "x86_64", "amd64", "" },   { "x86-64", "amd64", "" },    { "i386", "386", "" },
        { "i586", "386", "" },       { "i686", "386", "" },        { "aarch64", "arm64", "" },
        { "arm", "arm", "v7" },      { "armhf", "arm", "v7" },     { "armel", "arm", "v6" },
        { "armv5tel", "arm", "v5" }, { "armv6l", "arm", "v6" },    { "armv7l", "arm", "v7" },
        { "armv8l", "arm", "v8" },   { "ppc64el", "ppc64le", "" }, { "loongarch64", "loong64", "" },
};

static void copy_lower(char part[static PLATFORM_PART_SIZE], const char *text)
{
        text_copy(part, PLATFORM_PART_SIZE, text ? text : "");
        for (char *c = part; *c; c++)
                if (*c >= 'A' && *c <= 'Z')
                        *c += 'a' - 'A';
}

/* "v7" and "7" are 7; a variant of another form is 0. */
static unsigned long variant_level(const char *variant)
{
        unsigned long level = strtoul(variant + (variant[0] == 'v'), NULL, 10);

        return level < 100 ? level : 0;
}

static void platform_set(struct platform *platform, const char *os, const char *architecture,
                         const char *variant)
{
        unsigned long level;

        copy_lower(platform->os, os && *os ? os : "linux");
        copy_lower(platform->architecture, architecture);
        copy_lower(platform->variant, variant);

        for (size_t i = 0; i < ELEMENTSOF(aliases); i++)
                if (strcmp(platform->architecture, aliases[i].alias) == 0) {
                        copy_lower(platform->architecture, aliases[i].architecture);
                        if (platform->variant[0] == '\0')
                                copy_lower(platform->variant, aliases[i].variant);
                        break;
                }

        level = variant_level(platform->variant);
        if ((level == 1 && strcmp(platform->architecture, "amd64") == 0) ||
            (level == 8 && !strchr(platform->variant, '.') && strcmp(platform->architecture, "arm64") == 0))
                platform->variant[0] = '\0';
}

int platform_parse(const char *text, struct platform *ret)
{
        char copy[PLATFORM_TEXT_SIZE], *rest = copy, *parts[3] = { 0 };
        struct utsname host;
        bool valid;

        if (!text) {
                if (uname(&host) < 0)
                        return error_errno(-errno, "cannot tell this machine's platform");
                platform_set(ret, NULL, host.machine, NULL);
                return 0;
        }

        text_copy(copy, sizeof(copy), text);
        valid = strlen(text) < sizeof(copy) && !strpbrk(text, " ,");
        for (size_t i = 0; i < ELEMENTSOF(parts) && rest; i++) {
                parts[i] = strsep(&rest, "/");
                valid = valid && parts[i][0] != '\0' && strlen(parts[i]) < PLATFORM_PART_SIZE;
        }
        if (!valid || rest)
                return error_set(-EINVAL,
                                 "\"%s\" is not a platform (use OS/ARCHITECTURE[/VARIANT], such as "
                                 "linux/arm64)",
                                 text);

        if (parts[1])
                platform_set(ret, parts[0], parts[1], parts[2]);
        else
                platform_set(ret, NULL, parts[0], NULL);
        return 0;
}

void platform_from_json(const json_t *object, struct platform *ret)
{
        platform_set(ret, json_member_text(object, "os"), json_member_text(object, "architecture"),
                     json_member_text(object, "variant"));
}

unsigned platform_fit(const struct platform *wanted, const struct platform *offered)
{
        unsigned long have = variant_level(wanted->variant), need = variant_level(offered->variant);

        if (!platform_is_stated(offered))
                return FIT_UNSTATED;
        if (strcmp(wanted->os, offered->os) != 0 || strcmp(wanted->architecture, offered->architecture) != 0)
                return 0;
        if (strcmp(wanted->variant, offered->variant) == 0)
                return FIT_EXACT;

        /* A processor runs what is built for an earlier variant, and the latest of those is best. */
        if (offered->variant[0] == '\0' || (need > 0 && need <= have))
                return FIT_UNSTATED + 1 + need;
        return 0;
}

char *platform_format(const struct platform *platform, char buffer[static PLATFORM_TEXT_SIZE])
{
        (void) snprintf(buffer, PLATFORM_TEXT_SIZE, "%s/%s%s%s", platform->os, platform->architecture,
                        platform->variant[0] ? "/" : "", platform->variant);
        return buffer;
}
