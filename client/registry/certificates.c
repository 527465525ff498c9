/* SPDX-License-Identifier: Apache-2.0 */
#include "registry/certificates.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "base/error.h"
#include "base/io.h"
#include "base/text.h"
#include "registry/config-paths.h"
#include "registry/curl.h"
#include "registry/secret.h"

#define BUNDLE_SIZE_MAX (16 << 20)
#define SIGNATURE_SAMPLE 200
#define PEM_BEGIN "-----BEGIN CERTIFICATE-----"
#define PEM_END "-----END CERTIFICATE-----"

static const struct config_path places[] = {
        { "DOCKER_CONFIG", "/.docker", "/certs.d" },
        { "XDG_CONFIG_HOME", "/.config", "/containers/certs.d" },
        { NULL, NULL, "/etc/containers/certs.d" },
        { NULL, NULL, "/etc/docker/certs.d" },
};

static int add_authorities(struct certificates *certificates, const char *path)
{
        _cleanup_free_ char *text = NULL;
        int r;

        r = file_read(AT_FDCWD, path, BUNDLE_SIZE_MAX, &text, NULL);
        if (r < 0)
                return config_unreadable(r, "the certificates", path);
        if (!strstr(text, "CERTIFICATE-----"))
                return error_set(-EINVAL, "\"%s\" holds no PEM certificate (convert it with `openssl x509`)",
                                 path);

        return buffer_printf(&certificates->authorities, "%s\n", text) ? 0 : error_oom();
}

/* Such links are what a removed package or an emptied Kubernetes secret leaves behind. */
static bool skip_dangling(const char *path, struct observer *observer)
{
        struct stat st;

        if (stat(path, &st) == 0 || (errno != ENOENT && errno != ELOOP) || lstat(path, &st) < 0)
                return false;

        observer_warn(observer, "ignoring \"%s\", a symlink that leads nowhere", path);
        return true;
}

static int add_client_certificate(struct certificates *certificates, const char *path, size_t stem,
                                  struct observer *observer)
{
        _cleanup_free_ char *key = NULL;
        int r;

        if (certificates->certificate)
                return 0;

        r = string_format(&key, "%.*s.key", (int) stem, path);
        if (r < 0 || skip_dangling(key, observer))
                return r;
        if (access(key, R_OK) < 0)
                return config_unreadable(-errno, "the key of a client certificate", key);

        certificates->key = TAKE_PTR(key);
        return string_replace(&certificates->certificate, path);
}

/* Docker's convention: NAME.crt is an authority, and NAME.cert with NAME.key is a client certificate. */
static int add_docker_file(struct certificates *certificates, const char *path, struct observer *observer)
{
        const char *suffix = strrchr(path, '.') ?: "";

        if ((strcmp(suffix, ".crt") != 0 && strcmp(suffix, ".cert") != 0) || skip_dangling(path, observer))
                return 0;
        return strcmp(suffix, ".crt") == 0
                       ? add_authorities(certificates, path)
                       : add_client_certificate(certificates, path, suffix - path, observer);
}

/* A certificate ends in its signature, and a search for that alone is much the quicker. */
static bool has_certificate(const struct buffer *known, const char *text, size_t size)
{
        const size_t before = size - MIN(size, SIGNATURE_SAMPLE);
        const char *found =
                known->size > 0 ? memmem(known->data, known->size, text + before, size - before) : NULL;

        return found && (size_t) (found - known->data) >= before && memcmp(found - before, text, before) == 0;
}

/*
 * Go's convention: any file may hold authorities, and all else in it is passed over. OpenSSL finds only those
 * that are named by their hash. Each connection parses what we gather, so what is there already is not added
 * again.
 */
static int add_any_file(struct certificates *certificates, const char *path, struct observer *observer)
{
        struct buffer *known = &certificates->authorities;
        _cleanup_free_ char *text = NULL;
        const char *start, *end;

        (void) observer;
        if (file_read(AT_FDCWD, path, BUNDLE_SIZE_MAX, &text, NULL) < 0)
                return 0;

        for (end = text;
             (start = strstr(end, PEM_BEGIN)) && (end = strstr(start + strlen(PEM_BEGIN), "-----"));) {
                const size_t size = end - start + strlen(PEM_END);

                if (text_after(end, PEM_END) && !has_certificate(known, start, size) &&
                    !buffer_printf(known, "%.*s\n", (int) size, start))
                        return error_oom();
        }
        return 0;
}

static int read_directory(struct certificates *certificates, const char *directory, struct observer *observer,
                          int (*add)(struct certificates *certificates, const char *path,
                                     struct observer *observer))
{
        _cleanup_(closedirp) DIR *dir = opendir(directory);
        const struct dirent *entry;
        int r = 0;

        while (dir && r >= 0 && (entry = readdir(dir))) {
                _cleanup_free_ char *path = NULL;

                r = string_format(&path, "%s/%s", directory, entry->d_name);
                if (r >= 0)
                        r = add(certificates, path, observer);
        }
        return r;
}

/* Giving libcurl any certificates replaces its bundle, so that is added back. */
static int add_system_authorities(struct certificates *certificates)
{
        const char *path = environment_get("SSL_CERT_FILE");

        if (path && access(path, R_OK) == 0)
                return add_authorities(certificates, path);
        if (certificates->authorities.size == 0 && !certificates->directory)
                return 0;

        path = sym_curl_version_info(CURLVERSION_NOW)->cainfo;
        return path && access(path, R_OK) == 0 ? add_authorities(certificates, path) : 0;
}

static int add_listed_directories(struct certificates *certificates)
{
        _cleanup_free_ char *list = NULL;
        int r = string_replace(&list, certificates->directory);

        for (char *rest = list; r >= 0 && rest;)
                r = read_directory(certificates, strsep(&rest, ":"), NULL, add_any_file);
        return r;
}

/* libcurl takes certificates that are not in a file only from 7.77 on. */
static int write_bundle(struct certificates *certificates)
{
        _cleanup_close_ int fd = memfd_create("lamina-certificates", MFD_CLOEXEC);
        int r = fd < 0 ? -errno
                       : write_all(fd, certificates->authorities.data, certificates->authorities.size);

        if (r < 0)
                return error_errno(r, "cannot keep the certificates");

        (void) snprintf(certificates->bundle, sizeof(certificates->bundle), "/proc/self/fd/%d", fd);
        certificates->bundle_fd = TAKE_FD(fd);
        return 0;
}

int certificates_load(struct certificates *certificates, const char *host, const char *ca_file, bool per_user,
                      struct observer *observer)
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
                        r = read_directory(certificates, directory, observer, add_docker_file);
        }
        if (r >= 0)
                r = string_replace(&certificates->directory, environment_get("SSL_CERT_DIR"));
        if (r >= 0)
                r = add_system_authorities(certificates);
        if (r >= 0)
                r = add_listed_directories(certificates);
        return r < 0 || certificates->authorities.size == 0 ? r : write_bundle(certificates);
}

void certificates_done(struct certificates *certificates)
{
        if (certificates->bundle[0])
                close(certificates->bundle_fd);
        buffer_free(&certificates->authorities);
        free(certificates->directory);
        free(certificates->certificate);
        free(certificates->key);
}
