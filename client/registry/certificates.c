/* SPDX-License-Identifier: Apache-2.0 */
#include "registry/certificates.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#include "base/error.h"
#include "base/io.h"
#include "registry/config-paths.h"
#include "registry/curl.h"
#include "registry/secret.h"

#define BUNDLE_SIZE_MAX (16 << 20)

static const struct config_path places[] = {
        { "DOCKER_CONFIG", "/.docker", "/certs.d" },
        { "XDG_CONFIG_HOME", "/.config", "/containers/certs.d" },
        { NULL, NULL, "/etc/containers/certs.d" },
        { NULL, NULL, "/etc/docker/certs.d" },
};

/* libcurl takes certificates that are not in a file only from 7.77 on. */
static int open_bundle(struct certificates *certificates)
{
        if (certificates->bundle[0])
                return 0;

        certificates->bundle_fd = memfd_create("lamina-certificates", MFD_CLOEXEC);
        if (certificates->bundle_fd < 0)
                return -errno;

        (void) snprintf(certificates->bundle, sizeof(certificates->bundle), "/proc/self/fd/%d",
                        certificates->bundle_fd);
        return 0;
}

static int add_authorities(struct certificates *certificates, const char *path)
{
        _cleanup_free_ char *text = NULL;
        size_t size;
        int r;

        r = file_read(AT_FDCWD, path, BUNDLE_SIZE_MAX, &text, &size);
        if (r < 0)
                return error_errno(r, "cannot read the certificates in \"%s\"", path);
        if (!strstr(text, "CERTIFICATE-----"))
                return error_set(-EINVAL, "\"%s\" holds no PEM certificate (convert it with `openssl x509`)",
                                 path);

        text[size] = '\n';
        r = open_bundle(certificates) ?: write_all(certificates->bundle_fd, text, size + 1);
        return r < 0 ? error_errno(r, "cannot keep the certificates in \"%s\"", path) : 0;
}

static int add_client_certificate(struct certificates *certificates, const char *path, size_t stem)
{
        int r;

        if (certificates->certificate)
                return 0;

        r = string_format(&certificates->key, "%.*s.key", (int) stem, path);
        if (r < 0)
                return r;
        if (access(certificates->key, R_OK) < 0)
                return error_errno(-errno, "cannot read \"%s\", the key of a client certificate",
                                   certificates->key);

        return string_replace(&certificates->certificate, path);
}

/* Docker's convention: NAME.crt is an authority, and NAME.cert with NAME.key is a client certificate. */
static int read_directory(struct certificates *certificates, const char *directory)
{
        _cleanup_(closedirp) DIR *dir = opendir(directory);
        const struct dirent *entry;
        int r = 0;

        while (dir && r >= 0 && (entry = readdir(dir))) {
                _cleanup_free_ char *path = NULL;
                const char *suffix;

                r = string_format(&path, "%s/%s", directory, entry->d_name);
                suffix = r < 0 ? NULL : strrchr(path, '.');
                if (suffix && strcmp(suffix, ".crt") == 0)
                        r = add_authorities(certificates, path);
                else if (suffix && strcmp(suffix, ".cert") == 0)
                        r = add_client_certificate(certificates, path, suffix - path);
        }
        return r;
}

/* Giving libcurl any certificates replaces its bundle, so that is added back. */
static int add_system_authorities(struct certificates *certificates)
{
        const char *path = environment_get("SSL_CERT_FILE");

        if (path && access(path, R_OK) == 0)
                return add_authorities(certificates, path);
        if (!certificates->bundle[0])
                return 0;

        path = sym_curl_version_info(CURLVERSION_NOW)->cainfo;
        return path && access(path, R_OK) == 0 ? add_authorities(certificates, path) : 0;
}

int certificates_load(struct certificates *certificates, const char *host, const char *ca_file, bool per_user)
{
        int r = ca_file ? add_authorities(certificates, ca_file) : 0;

        for (size_t i = 0; i < ELEMENTSOF(places) && r >= 0; i++) {
                _cleanup_free_ char *parent = NULL, *directory = NULL;

                if (places[i].variable && !per_user)
                        continue;

                r = config_path_resolve(&places[i], &parent);
                if (r >= 0 && parent)
                        r = string_format(&directory, "%s/%s", parent, host);
                if (directory)
                        r = read_directory(certificates, directory);
        }
        if (r < 0)
                return r;

        r = string_replace(&certificates->directory, environment_get("SSL_CERT_DIR"));
        if (r < 0)
                return r;

        return add_system_authorities(certificates);
}

void certificates_done(struct certificates *certificates)
{
        if (certificates->bundle[0])
                close(certificates->bundle_fd);
        free(certificates->directory);
        free(certificates->certificate);
        free(certificates->key);
}
