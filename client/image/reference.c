/* SPDX-License-Identifier: Apache-2.0 */
#include "image/reference.h"

#include <stdio.h>
#include <string.h>

#include "base/error.h"
#include "base/text.h"

#define DIGITS "0123456789"
#define LOWER "abcdefghijklmnopqrstuvwxyz"
#define UPPER "ABCDEFGHIJKLMNOPQRSTUVWXYZ"

const char *registry_canonical_name(const char *host)
{
        static const char *const aliases[] = { DOCKER_HUB, "index.docker.io", "registry-1.docker.io" };

        for (size_t i = 0; i < ELEMENTSOF(aliases); i++)
                if (strcasecmp(host, aliases[i]) == 0)
                        return DOCKER_HUB;
        return host;
}

bool registry_name_is_valid(const char *text)
{
        size_t n;

        if (text[0] == '[') {
                n = 1 + strspn(text + 1, DIGITS "abcdefABCDEF:");
                if (n < 3 || text[n++] != ']')
                        return false;
        } else {
                n = strspn(text, DIGITS LOWER UPPER ".-");
                if (n == 0 || strchr(".-", text[0]))
                        return false;
        }

        if (text[n] != ':')
                return text[n] == '\0';

        text += n + 1;
        n = strspn(text, DIGITS);
        return n > 0 && n <= 5 && text[n] == '\0' && strtol(text, NULL, 10) <= 65535;
}

bool repository_is_valid(const char *text)
{
        for (;;) {
                size_t n = strspn(text, DIGITS LOWER);

                if (n == 0)
                        return false;
                text += n;
                if (*text == '\0')
                        return true;

                if (*text == '-')
                        text += strspn(text, "-");
                else if (text_after(text, "__"))
                        text += 2;
                else if (strchr("._/", *text))
                        text++;
                else
                        return false;
        }
}

/* Each of these cuts its part off `name`. */

static int parse_digest(char *name, struct reference *reference)
{
        char *at = strchr(name, '@');

        if (!at)
                return 0;
        if (!digest_parse(at + 1, &reference->digest))
                return error_set(-EINVAL, "a digest is \"sha256:\" and 64 lower-case hex digits");

        reference->has_digest = true;
        *at = '\0';
        return 0;
}

static int parse_tag(char *name, struct reference *reference)
{
        char *colon = strrchr(name, ':');
        const char *tag = "latest";
        size_t n;

        if (colon && !strchr(colon, '/')) {
                *colon = '\0';
                tag = colon + 1;
        }

        n = strspn(tag, DIGITS LOWER UPPER "_.-");
        if (n == 0 || n > REFERENCE_TAG_MAX || tag[n] != '\0' || strchr(".-", tag[0]))
                return error_set(-EINVAL,
                                 "a tag is 1 to %d letters, digits, \"_\", \".\" and \"-\", and starts with "
                                 "neither of the last two",
                                 REFERENCE_TAG_MAX);

        if (!reference->has_digest || (colon && tag == colon + 1))
                text_copy(reference->tag, sizeof(reference->tag), tag);
        return 0;
}

static int parse_name(char *name, struct reference *reference)
{
        const char *registry = DOCKER_HUB, *repository = name;
        size_t first = strcspn(name, "/");
        bool official;

        if (strlen(name) > REFERENCE_NAME_MAX)
                return error_set(-EINVAL, "the name is longer than %d bytes", REFERENCE_NAME_MAX);

        if (name[first] == '/' && (strcspn(name, ".:" UPPER) < first || text_after(name, "localhost/"))) {
                name[first] = '\0';
                if (!registry_name_is_valid(name))
                        return error_set(-EINVAL, "the registry is not HOST or HOST:PORT");
                registry = registry_canonical_name(name);
                repository = name + first + 1;
        }

        if (!repository_is_valid(repository))
                return error_set(-EINVAL,
                                 "a repository is lower-case letters and digits, joined by \".\", \"_\", "
                                 "\"-\" or \"/\"");

        official = strcmp(registry, DOCKER_HUB) == 0 && !strchr(repository, '/');
        text_copy(reference->registry, sizeof(reference->registry), registry);
        (void) stpcpy(stpcpy(reference->repository, official ? "library/" : ""), repository);
        return 0;
}

int reference_parse(const char *text, struct reference *ret)
{
        struct reference reference = { 0 };
        char name[REFERENCE_TEXT_SIZE];
        int r;

        /* No message repeats the text: what is pasted here by mistake may be a URL with a password. */
        if (strstr(text, "://"))
                return error_set(-EINVAL, "an image name has no scheme (leave out the part up to \"://\")");
        if (digest_parse(text, &reference.digest))
                return error_set(-EINVAL, "a digest alone names no repository (use REPOSITORY@DIGEST)");
        if (strlen(text) >= sizeof(name))
                return error_set(-EINVAL, "the name is longer than %d bytes", REFERENCE_NAME_MAX);
        text_copy(name, sizeof(name), text);

        r = parse_digest(name, &reference);
        if (r < 0)
                return r;

        r = parse_tag(name, &reference);
        if (r < 0)
                return r;

        r = parse_name(name, &reference);
        if (r < 0)
                return r;

        *ret = reference;
        return 0;
}

char *reference_format_name(const struct reference *reference, char buffer[static REFERENCE_TEXT_SIZE])
{
        (void) stpcpy(stpcpy(stpcpy(buffer, reference->registry), "/"), reference->repository);
        return buffer;
}

char *reference_format(const struct reference *reference, char buffer[static REFERENCE_TEXT_SIZE])
{
        char *end = strchr(reference_format_name(reference, buffer), '\0');

        if (reference->has_digest)
                digest_format(&reference->digest, stpcpy(end, "@"));
        else
                (void) stpcpy(stpcpy(end, ":"), reference->tag);
        return buffer;
}

bool reference_same(const char *a, const char *b)
{
        char full_a[REFERENCE_TEXT_SIZE], full_b[REFERENCE_TEXT_SIZE];
        struct reference parsed_a, parsed_b;
        KEEP_ERROR();

        if (strcmp(a, b) == 0)
                return true;
        if (reference_parse(a, &parsed_a) < 0 || reference_parse(b, &parsed_b) < 0)
                return false;
        return strcmp(reference_format(&parsed_a, full_a), reference_format(&parsed_b, full_b)) == 0;
}
