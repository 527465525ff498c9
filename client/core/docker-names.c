/* SPDX-License-Identifier: Apache-2.0 */
#include "core/docker-names.h"

#include <stdbool.h>
#include <string.h>

#include "base/text.h"

#define HUB "docker.io/"
#define HUB_ALIAS "index.docker.io/"
#define OFFICIAL "library/"
#define LATEST ":latest"

static void add(struct docker_names *forms, const char *name, const char *prefix, const char *path,
                size_t length, const char *tag)
{
        char *form = forms->names[forms->n];

        (void) stpcpy(mempcpy(stpcpy(form, prefix), path, length), tag);
        if (strcmp(form, name) != 0)
                forms->n++;
}

static bool has_domain(const char *name)
{
        size_t length = strcspn(name, "/");

        return name[length] == '/' && (strcspn(name, ".:") < length || text_after(name, "localhost/"));
}

void docker_names_of(const char *name, struct docker_names *ret)
{
        const char *on_hub = text_after(name, HUB) ?: text_after(name, HUB_ALIAS);
        const char *path = on_hub ?: name, *last = strrchr(name, '/') ?: name, *tag = strpbrk(last, ":@");
        bool foreign = !on_hub && has_domain(name);
        size_t length;

        ret->n = 0;
        if (strlen(name) > LAMINA_NAME_MAX)
                return;

        if (!foreign && text_after(path, OFFICIAL) && !strchr(path + strlen(OFFICIAL), '/'))
                path += strlen(OFFICIAL);
        length = tag ? (size_t) (tag - path) : strlen(path);
        tag = tag ?: LATEST;

        add(ret, name, "", path, length, tag);
        if (!foreign)
                add(ret, name, memchr(path, '/', length) ? HUB : HUB OFFICIAL, path, length, tag);
        if (strcmp(tag, LATEST) == 0)
                add(ret, name, "", path, length, "");
}
