/* SPDX-License-Identifier: Apache-2.0 */
/* Reading the table, of which only the regular files' sizes, digests and offsets count. */
#include <string.h>

#include "base/error.h"
#include "chunked/contents-private.h"

struct table {
        struct json_scan *scan;
        uint64_t limit, last_end;
        struct buffer files;
};

/* Returns 1 if the string is a SHA-256 digest. */
static int scan_digest(struct json_scan *scan, struct digest *ret)
{
        const char *text;
        const int r = json_scan_string(scan, &text);

        return r < 0 ? r : digest_parse(text, ret);
}

static int add_file(struct table *table, const struct chunked_file *file, bool has_digest)
{
        const size_t number = table->files.size / sizeof(*file) + 1;

        if (number > CHUNKED_FILES_MAX)
                return error_set(-EFBIG, "it has more than %d files", CHUNKED_FILES_MAX);
        if (!has_digest)
                return error_set(-EBADMSG, "file %zu has no sha256 digest", number);
        if (file->start < table->last_end || file->end <= file->start || file->end > table->limit)
                return error_set(-EBADMSG, "file %zu has an impossible place in the blob", number);

        table->last_end = file->end;
        return buffer_append(&table->files, file, sizeof(*file)) ? 0 : error_oom();
}

/* The entry of a file that is cut into chunks covers them all, so the chunks' own entries are passed over. */
static int parse_entry(struct table *table)
{
        struct json_scan *scan = table->scan;
        bool regular = false, has_digest = false;
        struct chunked_file file = { 0 };
        const char *key, *type;
        int r = json_scan_enter(scan, '{');

        for (bool inside = r > 0; inside && r >= 0 && (r = json_scan_member(scan, &key)) > 0;) {
                if (strcmp(key, "type") == 0) {
                        r = json_scan_string(scan, &type);
                        regular = strcmp(type, "reg") == 0;
                } else if (strcmp(key, "digest") == 0) {
                        r = scan_digest(scan, &file.digest);
                        has_digest = r > 0;
                } else if (strcmp(key, "size") == 0) {
                        r = json_scan_number(scan, &file.size);
                } else if (strcmp(key, "offset") == 0) {
                        r = json_scan_number(scan, &file.start);
                } else if (strcmp(key, "endOffset") == 0) {
                        r = json_scan_number(scan, &file.end);
                } else {
                        r = json_scan_skip(scan);
                }
        }
        return r < 0 || !regular || file.size == 0 ? r : add_file(table, &file, has_digest);
}

static int parse_entries(struct table *table)
{
        int r = json_scan_enter(table->scan, '[');

        for (bool inside = r > 0; inside && r >= 0 && (r = json_scan_element(table->scan)) > 0;)
                r = parse_entry(table);
        return r;
}

static int parse_document(struct table *table, struct digest *ret_split_digest)
{
        struct json_scan *scan = table->scan;
        bool has_split = false;
        uint64_t version = 0;
        const char *key;
        int r = json_scan_enter(scan, '{');

        for (bool inside = r > 0; inside && r >= 0 && (r = json_scan_member(scan, &key)) > 0;) {
                if (strcmp(key, "version") == 0) {
                        r = json_scan_number(scan, &version);
                } else if (strcmp(key, "entries") == 0) {
                        r = parse_entries(table);
                } else if (strcmp(key, "tarSplitDigest") == 0) {
                        r = scan_digest(scan, ret_split_digest);
                        has_split = r > 0;
                } else {
                        r = json_scan_skip(scan);
                }
        }
        if (r >= 0)
                r = json_scan_more(scan);
        if (r != 0)
                return r < 0 ? r : error_set(-EBADMSG, "something follows its end");

        if (version != CHUNKED_TABLE_VERSION)
                return error_set(-EBADMSG, "its version is not %d", CHUNKED_TABLE_VERSION);
        return has_split ? 0 : error_set(-EBADMSG, "it has no digest of the tar-split");
}

int chunked_parse_table(struct json_scan *scan, uint64_t limit, struct chunked_contents *contents,
                        struct digest *ret_split_digest)
{
        struct table table = { .scan = scan, .limit = limit };
        const int r = parse_document(&table, ret_split_digest);

        contents->files = (void *) table.files.data;
        contents->n_files = table.files.size / sizeof(*contents->files);
        return r;
}
