/* SPDX-License-Identifier: Apache-2.0 */
#include "registry/proxy.h"

#include <arpa/inet.h>
#include <string.h>

#include "base/error.h"
#include "base/text.h"
#include "registry/config-paths.h"

#define SEPARATORS ", \t\r\n"

/* A host or a pattern, cut up in place. */
struct host {
        char text[SITE_TEXT_SIZE];
        const char *name;
        const char *port; /* NULL for none */
        unsigned bits;    /* of `address`; 0 for a domain name */
        uint8_t address[16];
};

static void parse_host(struct host *host)
{
        char *name = host->text, *colon = strrchr(name, ':'), *bracket = strchr(name, ']');
        size_t length;

        host->port = NULL;
        if (colon && (bracket ? colon > bracket : colon == strchr(name, ':'))) {
                *colon = '\0';
                host->port = colon[1] ? colon + 1 : NULL;
        }
        if (bracket && *name == '[') {
                *bracket = '\0';
                name++;
        }

        length = strlen(name);
        if (length > 0 && name[length - 1] == '.')
                name[length - 1] = '\0';

        host->name = name;
        host->bits = inet_pton(AF_INET, name, host->address) > 0    ? 32
                     : inet_pton(AF_INET6, name, host->address) > 0 ? 128
                                                                    : 0;
}

static bool in_network(const struct host *host, const struct host *network, const char *prefix)
{
        char *end = NULL;
        const unsigned long bits = prefix ? strtoul(prefix, &end, 10) : network->bits;

        if (host->bits != network->bits || bits > network->bits || (prefix && (end == prefix || *end)))
                return false;

        for (unsigned i = 0; i < bits; i++)
                if ((host->address[i / 8] ^ network->address[i / 8]) & (0x80 >> (i % 8)))
                        return false;
        return true;
}

/* "corp.test" is that host and those below it; ".corp.test" and "*.corp.test" are only those below. */
static bool in_domain(const char *name, const char *domain)
{
        const char *tail;

        domain += text_after(domain, "*.") != NULL;
        if (!*domain || strlen(domain) > strlen(name))
                return false;

        tail = name + strlen(name) - strlen(domain);
        return strcasecmp(tail, domain) == 0 && (*domain == '.' || tail == name || tail[-1] == '.');
}

static bool matches(const struct host *host, const char *text, size_t length)
{
        struct host pattern;
        char *prefix;

        if (length >= sizeof(pattern.text))
                return false;
        *(char *) mempcpy(pattern.text, text, length) = '\0';
        if (strcmp(pattern.text, "*") == 0)
                return true;

        prefix = strchr(pattern.text, '/');
        if (prefix)
                *prefix++ = '\0';
        parse_host(&pattern);

        if (pattern.port && strcmp(pattern.port, host->port) != 0)
                return false;
        if (pattern.bits > 0)
                return in_network(host, &pattern, prefix);
        return !prefix && host->bits == 0 && in_domain(host->name, pattern.name);
}

/* The rules are those of Go's net/http, and so of Docker, podman and containerd. */
static bool is_listed(const struct site *site, const char *list)
{
        struct host host;

        text_copy(host.text, sizeof(host.text), site->host);
        parse_host(&host);
        host.port = host.port ?: site->secure ? "443" : "80";

        for (size_t length; list && *(list += strspn(list, SEPARATORS)); list += length) {
                length = strcspn(list, SEPARATORS);
                if (matches(&host, list, length))
                        return true;
        }
        return false;
}

const char *proxy_variable(const struct site *site)
{
        const char *const names[] = { site->secure ? "https_proxy" : "http_proxy",
                                      site->secure ? "HTTPS_PROXY" : "HTTP_PROXY", "all_proxy", "ALL_PROXY" };

        /* Where both are set, Go reads the first and curl the second. */
        if (is_listed(site, environment_get("NO_PROXY")) || is_listed(site, environment_get("no_proxy")))
                return NULL;

        for (size_t i = 0; i < ELEMENTSOF(names); i++)
                if (environment_get(names[i]))
                        return names[i];
        return NULL;
}

int proxy_blame(const struct site *site, int error)
{
        const char *variable = error == -ECANCELED ? NULL : proxy_variable(site);

        /* Not its value, which may hold a password. */
        return variable ? error_prefix(error, "through the proxy in $%s", variable) : error;
}
