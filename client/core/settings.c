/* SPDX-License-Identifier: Apache-2.0 */
#include "core/settings.h"

#include <ctype.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/statvfs.h>

#include "base/io.h"
#include "base/text.h"
#include "core/event.h"
#include "core/lock-holder.h"
#include "shm/crash.h"
#include "shm/wait.h"

#define FILE_SIZE_MAX 65536
#define LOCK_PAUSE_USEC 1000

static const struct {
        const char *name;
        uint64_t initial;
} settings[N_SETTINGS] = {
        [SETTING_MIN_FREE_BYTES] = { "min-free-bytes", 0 },
        [SETTING_MIN_FREE_INODES] = { "min-free-inodes", 0 },
        [SETTING_COMMIT_GRACE_USEC] = { "commit-grace-usec", 3600 * USEC_PER_SEC },
        [SETTING_PULL_GRACE_USEC] = { "pull-grace-usec", 60 * USEC_PER_SEC },
        [SETTING_LAYER_FORM] = { "layer-form", LAMINA_FORM_SHARED },
};

const char *lamina_setting_name(size_t index)
{
        return index < N_SETTINGS ? settings[index].name : NULL;
}

/* Gives NULL where there is no file. */
static int read_text(const lamina_store *store, char **ret)
{
        int r = file_read(store->root_fd, STORE_SETTINGS, FILE_SIZE_MAX, ret, NULL);

        return r < 0 && r != -ENOENT ? error_errno(r, "cannot read %s/" STORE_SETTINGS, store->root) : 0;
}

/* What the line says of the setting, or NULL if it is about another. */
static const char *value_in(const char *line, size_t setting)
{
        const char *rest = text_after(line, settings[setting].name);

        return rest ? text_after(rest, "=") : NULL;
}

static bool parse_number(const char *text, uint64_t *ret)
{
        uint64_t value;
        char *end;

        errno = 0;
        value = strtoull(text, &end, 10);
        if (!isdigit((unsigned char) *text) || *end != '\0' || errno != 0)
                return false;

        *ret = value;
        return true;
}

int settings_load(const lamina_store *store, uint64_t values[static N_SETTINGS])
{
        _cleanup_free_ char *text = NULL;
        int r = read_text(store, &text);

        for (size_t i = 0; i < N_SETTINGS; i++)
                values[i] = settings[i].initial;

        for (char *rest = text, *line; (line = strsep(&rest, "\n"));)
                for (size_t i = 0; i < N_SETTINGS; i++) {
                        const char *value = value_in(line, i);

                        if (value && !parse_number(value, &values[i]))
                                r = error_set(-EBADMSG,
                                              "the setting %s is \"%.64s\", not a number (set it again)",
                                              settings[i].name, value);
                }
        return r;
}

int settings_find(const lamina_store *store, const char *name)
{
        int r = store_check(store);

        if (r < 0)
                return r;

        for (int i = 0; name && i < N_SETTINGS; i++)
                if (strcmp(name, settings[i].name) == 0)
                        return i;
        return error_set(-ENOENT, "there is no setting \"%.64s\"", name ?: "");
}

/* A limit that can never be met would only empty the store. */
static int check_value(const lamina_store *store, enum setting setting, uint64_t value)
{
        struct statvfs fs;

        if (value == 0 || fstatvfs(store->root_fd, &fs) < 0)
                return 0;

        if (setting == SETTING_MIN_FREE_BYTES && value >= (uint64_t) fs.f_blocks * fs.f_frsize)
                return error_set(-ERANGE, "the filesystem has only %" PRIu64 " bytes in all",
                                 (uint64_t) fs.f_blocks * fs.f_frsize);
        if (setting == SETTING_MIN_FREE_INODES && fs.f_files != 0 && value >= fs.f_files)
                return error_set(-ERANGE, "the filesystem has only %" PRIu64 " inodes in all",
                                 (uint64_t) fs.f_files);
        return 0;
}

/* Only those who change a setting take it, so that none undoes another's change. */
static int lock(const lamina_store *store, int dir_fd)
{
        uint64_t deadline = clock_usec(CLOCK_MONOTONIC) + store->timeout_usec;

        while (flock(dir_fd, LOCK_EX | LOCK_NB) < 0) {
                if (errno != EWOULDBLOCK)
                        return error_errno(-errno, "cannot lock the store's directory");
                if (clock_usec(CLOCK_MONOTONIC) > deadline) {
                        char holders[256];

                        lock_holders_of_root(store, holders, sizeof(holders));
                        return error_set(-ETIMEDOUT,
                                         "timed out waiting for %s, which keeps the store's directory locked",
                                         holders);
                }
                usleep(LOCK_PAUSE_USEC);
        }
        return 0;
}

/* Lines that a later release wrote are passed on. */
static int compose(char *old, enum setting setting, uint64_t value, char **ret, size_t *ret_size)
{
        FILE *stream = open_memstream(ret, ret_size);

        if (!stream)
                return error_oom();

        for (const char *line; (line = strsep(&old, "\n"));)
                if (*line && !value_in(line, setting))
                        (void) fprintf(stream, "%s\n", line);

        (void) fprintf(stream, "%s=%" PRIu64 "\n", settings[setting].name, value);
        return fclose(stream) != 0 ? error_oom() : 0;
}

static int replace(const lamina_store *store, enum setting setting, uint64_t value)
{
        static const char unfinished[] = STORE_SETTINGS ".new";
        _cleanup_free_ char *old = NULL, *text = NULL;
        size_t size = 0;
        int r;

        r = read_text(store, &old) ?: compose(old, setting, value, &text, &size);
        if (r < 0)
                return r;

        r = file_write_flushed(store->root_fd, unfinished, text, size);
        CRASH_POINT("settings-written");
        if (r >= 0 && (renameat(store->root_fd, unfinished, store->root_fd, STORE_SETTINGS) < 0 ||
                       fsync(store->root_fd) < 0))
                r = -errno;
        if (r >= 0)
                return 0;

        (void) unlinkat(store->root_fd, unfinished, 0);
        return error_errno(r, "cannot write %s/" STORE_SETTINGS, store->root);
}

static int change(const lamina_store *store, enum setting setting, uint64_t value)
{
        _cleanup_close_ int fd = directory_open(store->root_fd, ".");
        int r;

        r = fd < 0 ? error_errno(fd, "cannot open the store's directory") : lock(store, fd);
        if (r < 0)
                return r;

        r = replace(store, setting, value);

        /* Closing would not do: a child that another thread has forked shares the lock. */
        (void) flock(fd, LOCK_UN);
        return r;
}

int settings_set(lamina_store *store, enum setting setting, uint64_t value)
{
        const char *name = settings[setting].name;
        int r;

        r = check_value(store, setting, value) ?: change(store, setting, value);
        if (r < 0)
                return error_prefix(r, "cannot set %s", name);

        event_emit(store, LAMINA_EVENT_CHANGED, 0, &(struct record){ .name = name });
        return 0;
}
