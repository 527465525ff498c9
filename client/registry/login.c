/* SPDX-License-Identifier: Apache-2.0 */
#include "registry/login.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "base/error.h"
#include "base/text.h"
#include "image/blob.h"
#include "image/reference.h"
#include "registry/config-paths.h"
#include "registry/secret.h"

#define AUTH_FILE_SIZE_MAX (4 << 20)

void login_done(struct login *login)
{
        secret_freep(&login->username);
        secret_freep(&login->password);
        secret_freep(&login->identity_token);
        secret_freep(&login->registry_token);
}

/*
 * 0 if a key is not about this repository, else the higher the closer. Docker's keys are hosts or URLs.
 * Podman's may go on with a namespace.
 */
static size_t key_fit(const struct login_query *query, const char *key)
{
        const char *scheme_end = strstr(key, "://"), *path;
        char host[REFERENCE_NAME_MAX + 1];
        size_t length;

        if (scheme_end)
                key = scheme_end + 3;
        length = strcspn(key, "/");
        if (length >= sizeof(host))
                return 0;

        *(char *) mempcpy(host, key, length) = '\0';
        if (strcasecmp(registry_canonical_name(host), query->registry) != 0)
                return 0;

        path = key + length + strspn(key + length, "/");
        length = strlen(path);
        while (length > 0 && path[length - 1] == '/')
                length--;

        if (!scheme_end && (length == 0 || (strncmp(query->repository, path, length) == 0 &&
                                            strchr("/", query->repository[length]))))
                return 3 + length;
        if (length == 0 || (length == 2 && (text_after(path, "v1") || text_after(path, "v2"))))
                return 2;

        /* Docker also keeps tokens for other services under longer URLs, so these come last. */
        return scheme_end ? 1 : 0;
}

static json_t *find_entry(const struct login_query *query, const json_t *object)
{
        json_t *best = NULL;
        size_t best_fit = 0;

        for (void *member = sym_json_object_iter((json_t *) object); member;
             member = sym_json_object_iter_next((json_t *) object, member)) {
                size_t fit = key_fit(query, sym_json_object_iter_key(member));

                if (fit > best_fit) {
                        best = sym_json_object_iter_value(member);
                        best_fit = fit;
                }
        }
        return best;
}

static int read_pair(const char *encoded, struct login *login)
{
        _cleanup_secret_ char *pair = NULL;
        size_t length;
        char *colon;
        int r;

        r = base64_decode(encoded, &pair);
        if (r == -ENOMEM)
                return r;

        colon = pair ? strchr(pair, ':') : NULL;
        if (!colon)
                return error_set(-EINVAL, "its \"auth\" is not USER:PASSWORD in base64");

        /* `echo USER:PASSWORD | base64` encodes a line end too. */
        length = strlen(pair);
        while (strchr("\r\n", pair[length - 1]))
                pair[--length] = '\0';

        *colon = '\0';
        r = string_replace(&login->username, pair);
        if (r >= 0)
                r = string_replace(&login->password, colon + 1);
        *colon = ':'; /* so that all of it is wiped */
        return r;
}

int login_from_auths(const struct login_query *query, const json_t *auths, struct login *login)
{
        _cleanup_secret_ char *encoded = NULL;
        const json_t *entry = find_entry(query, auths);
        const struct {
                const char *key;
                char **value;
        } fields[] = {
                { "auth", &encoded },
                { "username", &login->username },
                { "password", &login->password },
                { "identitytoken", &login->identity_token },
                { "registrytoken", &login->registry_token },
        };
        int r;

        if (auths && !json_is_object(auths))
                return error_set(-EINVAL, "\"auths\" is not an object");
        if (entry && !json_is_object(entry) && !json_is_null(entry))
                return error_set(-EINVAL, "the login for %s is not an object", query->registry);

        for (size_t i = 0; i < ELEMENTSOF(fields); i++) {
                const json_t *value = json_member(entry, fields[i].key);

                if (value && !json_text(value))
                        return error_set(-EINVAL, "the login for %s: its \"%s\" is not a string",
                                         query->registry, fields[i].key);
                r = string_replace(fields[i].value, json_text(value));
                if (r < 0)
                        return r;
        }

        r = encoded ? read_pair(encoded, login) : 0;
        return r < 0 ? error_prefix(r, "the login for %s", query->registry) : 0;
}

static int read_config(const struct login_query *query, const char *text, size_t size, struct login *login)
{
        _cleanup_json_ json_t *config = NULL;
        const char *helper;
        int r;

        if (strspn(text, " \t\r\n") == size)
                return 0;
        if (text_after(text, "\xff\xfe") || text_after(text, "\xfe\xff"))
                return error_set(-EINVAL, "it is in UTF-16 (save it as UTF-8)");

        r = json_parse(text, size, &config);
        if (r < 0)
                return r == -EBADMSG ? -EINVAL : r;
        if (!json_is_object(config))
                return error_set(-EINVAL, "it is not a JSON object");

        helper = json_text(find_entry(query, json_member(config, "credHelpers")));
        if (!helper)
                helper = json_member_text(config, "credsStore");
        if (helper && *helper) {
                r = login_from_helper(query, helper, login);
                if (r < 0 || !login_is_empty(login))
                        return r;
        }

        return login_from_auths(query, json_member(config, "auths"), login);
}

/* The file may be a pipe, which keeps a secret off the disk. */
static int read_file(const struct login_query *query, const char *path, bool required, struct login *login)
{
        _cleanup_close_ int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
        _cleanup_secret_ char *text = NULL;
        struct fd_source input;
        size_t size = 0;
        int r;

        if (fd < 0 && !required && (errno == ENOENT || errno == ENOTDIR))
                return 0;
        if (fd < 0 && !required && errno == EACCES) {
                observer_warn(query->observer, "no permission to read the logins in \"%s\"", path);
                return 0;
        }
        if (fd < 0)
                return config_unreadable(-errno, "the logins", path);

        fd_source_init(&input, fd);
        r = source_read_whole(&input.source, AUTH_FILE_SIZE_MAX, query->observer, &text, &size);
        if (r >= 0)
                r = read_config(query, text, size, login);
        return r < 0 ? error_prefix(r, "cannot read the logins in \"%s\"", path) : 0;
}

static int read_place(const struct login_query *query, const struct config_path *place, struct login *login)
{
        _cleanup_free_ char *path = NULL;
        int r = login_is_empty(login) ? config_path_resolve(place, &path) : 0;

        return path ? read_file(query, path, false, login) : r;
}

/* As GitLab sets it. Like Docker, we go on without it if it is malformed. */
static int read_variable(const struct login_query *query, struct login *login)
{
        const char *text = login_is_empty(login) ? environment_get("DOCKER_AUTH_CONFIG") : NULL;
        int r = text ? read_config(query, text, strlen(text), login) : 0;

        if (r != -EINVAL)
                return r;

        observer_warn(query->observer, "cannot read the logins in $DOCKER_AUTH_CONFIG: %s",
                      lamina_last_error());
        login_done(login);
        return 0;
}

/* Where podman and skopeo log in without $XDG_RUNTIME_DIR. Root's login closes /run/containers to all others.
 */
static int read_run_directory(const struct login_query *query, struct login *login)
{
        char path[sizeof("/run/containers//auth.json") + 10];

        (void) snprintf(path, sizeof(path), "/run/containers/%u/auth.json", config_user());
        if (!login_is_empty(login) || faccessat(AT_FDCWD, path, F_OK, AT_EACCESS) < 0)
                return 0;
        return read_file(query, path, false, login);
}

int login_find(const struct login_query *query, const char *auth_file, struct login *login)
{
        static const struct config_path named = { "REGISTRY_AUTH_FILE", NULL, "" };
        static const struct config_path docker = { "DOCKER_CONFIG", "/.docker", "/config.json" };
        static const struct config_path session = { "XDG_RUNTIME_DIR", NULL, "/containers/auth.json" };
        static const struct config_path lasting = { "XDG_CONFIG_HOME", "/.config", "/containers/auth.json" };
        int r;

        if (auth_file)
                return read_file(query, auth_file, true, login);

        /* Each does nothing once there is a login. */
        r = read_place(query, &named, login);
        if (r >= 0)
                r = read_variable(query, login);
        if (r >= 0)
                r = read_place(query, &docker, login);
        if (r >= 0)
                r = read_place(query, &session, login);
        if (r >= 0)
                r = read_run_directory(query, login);
        return r < 0 ? r : read_place(query, &lasting, login);
}
