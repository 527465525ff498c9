/* SPDX-License-Identifier: Apache-2.0 */
#include "tar/acl.h"

#include <endian.h>
#include <linux/posix_acl.h>
#include <linux/posix_acl_xattr.h>
#include <string.h>

#include "tar/pax.h"

#define BLANK " \t\r"

static const struct {
        const char *name;
        uint16_t tag;
        uint16_t named_tag; /* 0 where it takes no user or group */
} tags[] = {
        { "user", ACL_USER_OBJ, ACL_USER },
        { "group", ACL_GROUP_OBJ, ACL_GROUP },
        { "mask", ACL_MASK, 0 },
        { "other", ACL_OTHER, 0 },
};

/* Reads TAG:[NAME]:PERMISSIONS[:NUMBER], which it cuts up. */
static int parse_entry(char *text, struct posix_acl_xattr_entry *ret)
{
        const char *tag = strsep(&text, ":"), *name = strsep(&text, ":"), *permissions = strsep(&text, ":"),
                   *rest;
        int64_t id = (uint32_t) ACL_UNDEFINED_ID;
        size_t i = 0;

        while (i < ELEMENTSOF(tags) && strcmp(tag, tags[i].name) != 0 &&
               (tag[0] != tags[i].name[0] || tag[1]))
                i++;
        if (i == ELEMENTSOF(tags) || !permissions || permissions[strspn(permissions, "rwx-")] ||
            (*name && !tags[i].named_tag))
                return -EINVAL;

        rest = *name ? pax_decimal(text ?: name, &id) : "";
        if (!rest || *rest || id > UINT32_MAX)
                return -ESRCH;

        *ret = (struct posix_acl_xattr_entry){
                .e_tag = htole16(*name ? tags[i].named_tag : tags[i].tag),
                .e_perm = htole16((strchr(permissions, 'r') ? ACL_READ : 0) |
                                  (strchr(permissions, 'w') ? ACL_WRITE : 0) |
                                  (strchr(permissions, 'x') ? ACL_EXECUTE : 0)),
                .e_id = htole32(id),
        };
        return 0;
}

static uint64_t rank(const struct posix_acl_xattr_entry *entry)
{
        return (uint64_t) le16toh(entry->e_tag) << 32 | le32toh(entry->e_id);
}

static int compare_entries(const void *a, const void *b)
{
        return (rank(a) > rank(b)) - (rank(a) < rank(b));
}

int acl_encode(const char *text, struct buffer *value)
{
        const struct posix_acl_xattr_header header = { htole32(POSIX_ACL_XATTR_VERSION) };
        _cleanup_free_ char *copy = strdup(text);
        struct posix_acl_xattr_entry entry;
        int n = 0;

        value->size = 0;
        if (!copy || !buffer_append(value, &header, sizeof(header)))
                return -ENOMEM;

        for (char *rest = copy; rest;) {
                char *line = strsep(&rest, ",\n");
                int r;

                line += strspn(line, BLANK);
                line[strcspn(line, "#\t\r")] = '\0';
                if (!*line)
                        continue;

                r = parse_entry(line, &entry);
                if (r < 0)
                        return r;
                if (!buffer_append(value, &entry, sizeof(entry)))
                        return -ENOMEM;
                n++;
        }

        /* Linux wants them in this order. */
        qsort(value->data + sizeof(header), n, sizeof(entry), compare_entries);
        return n;
}
