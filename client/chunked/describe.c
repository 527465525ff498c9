/* SPDX-License-Identifier: Apache-2.0 */
/* podman refuses a table unless each field is what Go's archive/tar finds in the tar-split's headers. */
#include "chunked/describe.h"

#include <endian.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>

#include "base/base64.h"
#include "base/text.h"
#include "common/utf8.h"
#include "tar/path.h"

/* The years 1 to 9999, which are those of RFC 3339 in Go. */
#define TIME_MIN INT64_C(-62135596800)
#define TIME_MAX INT64_C(253402300799)

static bool is_utf8(const char *text)
{
        uint32_t point;

        for (size_t length; *text; text += length) {
                length = utf8_decode(text, &point);
                if (length == 0)
                        return false;
        }
        return true;
}

static bool time_fits(struct timespec time)
{
        return time.tv_sec >= TIME_MIN && time.tv_sec <= TIME_MAX;
}

const char *describe_obstacle(const struct tar_entry *entry, const struct tar_literal *literal)
{
        const char *slash = strrchr(entry->path, '/');
        bool utf8 = is_utf8(entry->path) && is_utf8(literal->link);

        for (size_t i = 0; i < literal->n_xattrs; i++)
                utf8 = utf8 && is_utf8(entry->xattrs[i].name);
        if (!utf8)
                return "has a name that is not UTF-8";
        if (!time_fits(entry->mtime) || !time_fits(literal->atime) || !time_fits(literal->ctime))
                return "has a time outside the years 1 to 9999";

        /* podman puts the tar together again from the files that it has made. */
        if (entry->size > 0 && text_after(slash ? slash + 1 : entry->path, WHITEOUT_PREFIX))
                return "is a whiteout with content";
        return NULL;
}

static void add_string(struct buffer *text, const char *string)
{
        buffer_append(text, "\"", 1);
        while (*string) {
                size_t plain = 0;

                while ((uint8_t) string[plain] >= ' ' && string[plain] != '"' && string[plain] != '\\')
                        plain++;
                buffer_append(text, string, plain);
                string += plain;
                if (*string)
                        buffer_printf(text, "\\u%04x", (unsigned) *string++);
        }
        buffer_append(text, "\"", 1);
}

static void add_base64(struct buffer *text, const void *data, size_t size)
{
        char *room;

        buffer_append(text, "\"", 1);
        room = buffer_extend(text, BASE64_LENGTH(size));
        if (room)
                base64_format(data, size, room);
        buffer_append(text, "\"", 1);
}

static void add_number(struct buffer *text, const char *key, int64_t number)
{
        if (number != 0)
                buffer_printf(text, ",\"%s\":%" PRId64, key, number);
}

static void add_time(struct buffer *text, const char *key, struct timespec time)
{
        struct tm tm;

        gmtime_r(&time.tv_sec, &tm);
        buffer_printf(text, ",\"%s\":\"%04d-%02d-%02dT%02d:%02d:%02d", key, tm.tm_year + 1900, tm.tm_mon + 1,
                      tm.tm_mday, tm.tm_hour, tm.tm_min, tm.tm_sec);
        if (time.tv_nsec != 0)
                buffer_printf(text, ".%09ld", time.tv_nsec);
        buffer_append(text, "Z\"", 2);
}

static const char *type_name(const struct tar_entry *entry)
{
        switch (entry->mode & S_IFMT) {
        case S_IFDIR:
                return "dir";
        case S_IFLNK:
                return "symlink";
        case S_IFCHR:
                return "char";
        case S_IFBLK:
                return "block";
        case S_IFIFO:
                return "fifo";
        default:
                return entry->hardlink ? "hardlink" : "reg";
        }
}

void describe_table_entry(struct buffer *text, const struct tar_entry *entry,
                          const struct tar_literal *literal, const struct chunked_content *content)
{
        buffer_printf(text, "{\"type\":\"%s\",\"name\":", type_name(entry));
        add_string(text, entry->path);
        if (*literal->link) {
                buffer_printf(text, ",\"linkName\":");
                add_string(text, literal->link);
        }

        add_number(text, "mode", literal->mode);
        add_number(text, "size", (int64_t) entry->size);
        add_number(text, "uid", literal->uid);
        add_number(text, "gid", literal->gid);
        add_time(text, "modtime", entry->mtime);
        if (literal->atime.tv_sec != 0 || literal->atime.tv_nsec != 0)
                add_time(text, "accesstime", literal->atime);
        if (literal->ctime.tv_sec != 0 || literal->ctime.tv_nsec != 0)
                add_time(text, "changetime", literal->ctime);
        add_number(text, "devMajor", literal->major);
        add_number(text, "devMinor", literal->minor);

        for (size_t i = 0; i < literal->n_xattrs; i++) {
                buffer_printf(text, "%s", i == 0 ? ",\"xattrs\":{" : ",");
                add_string(text, entry->xattrs[i].name);
                buffer_append(text, ":", 1);
                add_base64(text, entry->xattrs[i].value, entry->xattrs[i].size);
        }
        if (literal->n_xattrs > 0)
                buffer_append(text, "}", 1);

        if (entry->size > 0)
                buffer_printf(text, ",\"digest\":\"%s\",\"offset\":%" PRIu64 ",\"endOffset\":%" PRIu64,
                              DIGEST_TEXT(&content->digest), content->offset, content->end);
        buffer_append(text, "}", 1);
}

void describe_split_framing(struct buffer *text, const struct buffer *framing, uint64_t position)
{
        buffer_printf(text, "{\"type\":2,\"payload\":");
        add_base64(text, framing->data, framing->size);
        buffer_printf(text, ",\"position\":%" PRIu64 "}\n", position);
}

void describe_split_entry(struct buffer *text, const struct tar_entry *entry,
                          const struct chunked_content *content, uint64_t position)
{
        const uint64_t crc = htobe64(content->crc);

        buffer_printf(text, "{\"type\":1,\"name\":");
        add_string(text, entry->path);
        add_number(text, "size", (int64_t) entry->size);
        buffer_printf(text, ",\"payload\":%s", entry->size > 0 ? "" : "null");
        if (entry->size > 0)
                add_base64(text, &crc, sizeof(crc));
        buffer_printf(text, ",\"position\":%" PRIu64 "}\n", position);
}
