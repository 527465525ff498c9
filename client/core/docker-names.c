/* SPDX-License-Identifier: Apache-2.0 */
#include "core/docker-names.h"

#include <string.h>

#include "base/text.h"
#include "common/cleanup.h"

#define OFFICIAL "library/"
#define LATEST ":latest"

/* The bits of a spelling's number. */
#define SPELL_HOST 0x1      /* with SPELL_OTHER_HOST, an index into `hosts` */
#define SPELL_NO_LATEST 0x2 /* leaves out ":latest" */
#define SPELL_ODD 0x4       /* has "library/" without a host, or a host without "library/" */
#define SPELL_OTHER_HOST 0x8

static const char *const hosts[] = { "", "docker.io/", "index.docker.io/", "registry-1.docker.io/" };

static bool has_domain(const char *name)
{
        size_t length = strcspn(name, "/");

        return name[length] == '/' &&
               (strcspn(name, ".:ABCDEFGHIJKLMNOPQRSTUVWXYZ") < length || text_after(name, "localhost/"));
}

void spellings_init(struct spellings *spellings, const char *name)
{
        const char *path = name, *last = strrchr(name, '/'), *end = strpbrk(last ?: name, ":@");

        for (size_t i = 1; last && i < ELEMENTSOF(hosts); i++)
                if (strncasecmp(name, hosts[i], strlen(hosts[i])) == 0)
                        path = name + strlen(hosts[i]);

        spellings->on_hub = path != name || !has_domain(name);
        if (spellings->on_hub && last && text_after(path, OFFICIAL) == last + 1)
                path = last + 1;

        spellings->path = path;
        spellings->length = end ? (size_t) (end - path) : strlen(path);
        spellings->suffix = end ? strchr(end, '@') ?: end : LATEST;
}

const char *spellings_get(struct spellings *spellings, unsigned n)
{
        const char *host = hosts[(n & SPELL_HOST) + (n & SPELL_OTHER_HOST ? 2 : 0)];
        const bool official = spellings->on_hub && !memchr(spellings->path, '/', spellings->length);
        const bool odd = n & SPELL_ODD;
        char *at;

        if (spellings->length + strlen(spellings->suffix) > LAMINA_NAME_MAX + strlen(LATEST))
                return NULL;
        if ((odd && !official) || ((n & SPELL_NO_LATEST) && strcmp(spellings->suffix, LATEST) != 0))
                return NULL;

        /* Without its host, "docker.io/example.com/app" would be a name in another registry. */
        if (*host ? !spellings->on_hub : spellings->on_hub && has_domain(spellings->path))
                return NULL;

        at = stpcpy(spellings->text, host);
        if (official && (*host ? !odd : odd))
                at = stpcpy(at, OFFICIAL);
        at = mempcpy(at, spellings->path, spellings->length);
        (void) stpcpy(at, n & SPELL_NO_LATEST ? "" : spellings->suffix);
        return spellings->text;
}

bool docker_names_share_repository(const char *a, const char *b)
{
        struct spellings x, y;

        spellings_init(&x, a);
        spellings_init(&y, b);
        return x.on_hub == y.on_hub && x.length == y.length && memcmp(x.path, y.path, x.length) == 0;
}

bool docker_name_digest(const char *name, struct digest *ret)
{
        const char *at = strrchr(name, '@');

        return at && digest_parse(at + 1, ret);
}
