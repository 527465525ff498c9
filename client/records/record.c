/* SPDX-License-Identifier: Apache-2.0 */
#include "records/record.h"

#include <assert.h>
#include <endian.h>
#include <string.h>

#include "base/error.h"

static_assert(KEY_SIZE_MAX <= BLOB_KEY_MAX, "a key must fit in the index");

struct fixed {
        uint8_t kind;
        uint8_t spare;
        uint16_t depth;
        uint32_t flags;
        uint64_t parent;
        uint64_t created_usec;
} __attribute__((packed, may_alias));

static_assert(sizeof(struct fixed) == 24, "the format is fixed");

/* Each field is 32 bits, with its size above its tag, and then its data. Tags ascend. */
enum tag {
        TAG_SOURCE = 1,
        TAG_UPDATED = 2,
        TAG_SIZE = 3,
        TAG_INODES = 4,
        TAG_SIZE_LIMIT = 5,
        TAG_DIFF_ID = 6,
        TAG_MOUNT = 7,
        TAG_PATH = 8,
        TAG_IMAGE = 9,
        TAG_BASE_IMAGE = 10,
        TAG_DISK_SIZE = 12,
        TAG_CHECKPOINT_OF = 13,
        TAG_ROLLBACKS = 14,
        TAG_FOR_NAMESPACE = 15,
        TAG_PROVENANCE = 254, /* late, since it may be too long for entry_peek() to see what follows it */
        TAG_LABELS = 255,
};

#define MOUNT_WORDS (sizeof(struct mount_fields) / sizeof(uint64_t))

static char *put_field(char *at, enum tag tag, const void *data, size_t size)
{
        uint32_t head = htole32(size << 8 | tag);

        if (size == 0)
                return at;
        return mempcpy(mempcpy(at, &head, sizeof(head)), data, size);
}

static char *put_number(char *at, enum tag tag, uint64_t number)
{
        number = htole64(number);
        return put_field(at, tag, &number, number ? sizeof(number) : 0);
}

static char *put_mount(char *at, const struct record *record)
{
        uint64_t words[MOUNT_WORDS];

        if (!record->path)
                return at;

        memcpy(words, &record->mount, sizeof(words));
        for (size_t i = 0; i < MOUNT_WORDS; i++)
                words[i] = htole64(words[i]);

        at = put_field(at, TAG_MOUNT, words, sizeof(words));
        return put_field(at, TAG_PATH, record->path, strlen(record->path) + 1);
}

int record_encode(const struct record *record, void **ret, size_t *ret_size)
{
        const struct fixed fixed = {
                .kind = record->kind,
                .depth = htole16(record->depth),
                .flags = htole32(record->flags),
                .parent = htole64(record->parent),
                .created_usec = htole64(record->created_usec),
        };
        size_t room = RECORD_START_SIZE + sizeof(record->mount) + (record->path ? strlen(record->path) : 0) +
                      record->provenance.size + record->unknown.size + record->labels.size + 32;
        struct blob_header header = { 0 };
        char *blob, *at;

        if (record->space != SPACE_NONE && strlen(record->name) > LAMINA_NAME_MAX)
                return error_set(-EINVAL, "the name is longer than %d bytes", LAMINA_NAME_MAX);

        blob = malloc(room);
        if (!blob)
                return error_oom();

        at = blob + sizeof(header);
        if (record->space != SPACE_NONE) {
                *at++ = (char) record->space;
                at = stpcpy(at, record->keyspace ?: "") + 1;
                at = stpcpy(at, record->name) + 1;
                header.key_size = htole32(at - blob - sizeof(header));
        }

        at = mempcpy(at, &fixed, sizeof(fixed));
        at = put_number(at, TAG_SOURCE, record->source);
        at = put_number(at, TAG_UPDATED, record->updated_usec);
        at = put_number(at, TAG_SIZE, record->size);
        at = put_number(at, TAG_INODES, record->inodes);
        at = put_number(at, TAG_SIZE_LIMIT, record->size_limit);
        at = put_field(at, TAG_DIFF_ID, record->diff_id, record->diff_id ? sizeof(struct digest) : 0);
        at = put_mount(at, record);
        at = put_number(at, TAG_IMAGE, record->image);
        at = put_number(at, TAG_BASE_IMAGE, record->base_image);
        at = put_number(at, TAG_DISK_SIZE, record->disk_size);
        at = put_number(at, TAG_CHECKPOINT_OF, record->checkpoint_of);
        at = put_number(at, TAG_ROLLBACKS, record->rollbacks);
        at = put_number(at, TAG_FOR_NAMESPACE, record->for_namespace);
        if (record->unknown.size > 0)
                at = mempcpy(at, record->unknown.data, record->unknown.size);
        at = put_field(at, TAG_PROVENANCE, record->provenance.data, record->provenance.size);
        at = put_field(at, TAG_LABELS, record->labels.data, record->labels.size);

        header.size = htole32(at - blob);
        memcpy(blob, &header, sizeof(header));

        *ret = blob;
        *ret_size = at - blob;
        return 0;
}

static bool decode_key(const char *key, size_t size, struct record *record)
{
        size_t at = 1;

        record->keyspace = record->name = "";
        if (size == 0)
                return true;
        if (size < 3 || key[0] == SPACE_NONE || key[size - 1] != '\0')
                return false;

        while (key[at] != '\0')
                at++;
        if (at > LAMINA_KEYSPACE_MAX + 1 || at == size - 1 || size - at - 2 > LAMINA_NAME_MAX)
                return false;

        record->space = (unsigned char) key[0];
        record->keyspace = key + 1;
        record->name = key + at + 1;
        return true;
}

static bool get_numbers(const char *data, size_t size, void *ret, size_t n)
{
        if (size < n * sizeof(uint64_t))
                return false;

        for (size_t i = 0; i < n; i++) {
                uint64_t number;

                memcpy(&number, data + i * sizeof(number), sizeof(number));
                ((uint64_t *) ret)[i] = le64toh(number);
        }
        return true;
}

static bool decode_field(unsigned tag, const char *data, size_t size, struct record *record)
{
        switch (tag) {
        case TAG_SOURCE:
                return get_numbers(data, size, &record->source, 1);
        case TAG_UPDATED:
                return get_numbers(data, size, &record->updated_usec, 1);
        case TAG_SIZE:
                return get_numbers(data, size, &record->size, 1);
        case TAG_INODES:
                return get_numbers(data, size, &record->inodes, 1);
        case TAG_SIZE_LIMIT:
                return get_numbers(data, size, &record->size_limit, 1);
        case TAG_DIFF_ID:
                record->diff_id = (const struct digest *) data;
                return size == sizeof(struct digest);
        case TAG_MOUNT:
                return get_numbers(data, size, &record->mount, MOUNT_WORDS);
        case TAG_PATH:
                record->path = data;
                return size > 0 && size <= LAMINA_PATH_SIZE && data[size - 1] == '\0';
        case TAG_IMAGE:
                return get_numbers(data, size, &record->image, 1);
        case TAG_BASE_IMAGE:
                return get_numbers(data, size, &record->base_image, 1);
        case TAG_PROVENANCE:
                record->provenance = (struct bytes){ data, size };
                return true;
        case TAG_DISK_SIZE:
                return get_numbers(data, size, &record->disk_size, 1);
        case TAG_CHECKPOINT_OF:
                return get_numbers(data, size, &record->checkpoint_of, 1);
        case TAG_ROLLBACKS:
                return get_numbers(data, size, &record->rollbacks, 1);
        case TAG_FOR_NAMESPACE:
                return get_numbers(data, size, &record->for_namespace, 1);
        case TAG_LABELS:
                record->labels = (struct bytes){ data, size };
                return size > 0 && data[size - 1] == '\0';
        default:
                if (!record->unknown.data)
                        record->unknown.data = data - sizeof(uint32_t);
                record->unknown.size += sizeof(uint32_t) + size;
                return true;
        }
}

int record_decode(const void *blob, size_t size, size_t available, struct record *ret)
{
        static const struct record empty;
        const char *bytes = blob;
        struct blob_header header;
        const struct fixed *fixed;
        unsigned last_tag = 0;
        size_t at, key_size;

        if (available > size)
                available = size;
        if (available < sizeof(header))
                return -EBADMSG;

        memcpy(&header, blob, sizeof(header));
        key_size = le32toh(header.key_size);
        at = sizeof(header) + key_size + sizeof(*fixed);
        if (le32toh(header.size) != size || key_size > KEY_SIZE_MAX || at > available)
                return -EBADMSG;

        *ret = empty;
        if (!decode_key(bytes + sizeof(header), key_size, ret))
                return -EBADMSG;

        fixed = (const struct fixed *) (bytes + at - sizeof(*fixed));
        ret->kind = fixed->kind;
        ret->depth = le16toh(fixed->depth);
        ret->flags = le32toh(fixed->flags);
        ret->parent = le64toh(fixed->parent);
        ret->created_usec = le64toh(fixed->created_usec);

        while (at + sizeof(uint32_t) <= available) {
                uint32_t head;

                memcpy(&head, bytes + at, sizeof(head));
                head = le32toh(head);
                at += sizeof(head);
                if ((head & 0xff) <= last_tag || head >> 8 > size - at)
                        return -EBADMSG;
                if (head >> 8 > available - at)
                        return 0;

                last_tag = head & 0xff;
                if (!decode_field(last_tag, bytes + at, head >> 8, ret))
                        return -EBADMSG;
                at += head >> 8;
        }

        return available == size && at != size ? -EBADMSG : 0;
}
