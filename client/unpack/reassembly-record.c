/* SPDX-License-Identifier: Apache-2.0 */
#include "unpack/reassembly-record.h"

#include <endian.h>
#include <fcntl.h>
#include <lz4frame.h>
#include <string.h>

#include "base/error.h"
#include "base/io.h"
#include "common/buffer.h"
#include "tar/decompress.h"
#include "unpack/unpack.h"

#define BATCH_SIZE 65536
#define VARINT_MAX 10

struct record_header {
        char magic[8];
        uint32_t version; /* little-endian */
        uint32_t reserved;
};

_Static_assert(sizeof(struct record_header) == 16, "the header is part of the on-disk format");

struct reassembly_writer {
        int fd;
        LZ4F_cctx *lz4;
        struct buffer batch;
        struct buffer packed;
};

struct reassembly_reader {
        struct fd_source file;
        struct decompressor *decompressor;
        size_t start, end;
        uint8_t buffer[BATCH_SIZE];
        char data[ITEM_DATA_MAX + 1];
};

static const LZ4F_preferences_t preferences = {
        .frameInfo.blockChecksumFlag = LZ4F_blockChecksumEnabled,
        .autoFlush = 1,
};

static int write_packed(struct reassembly_writer *writer, size_t size)
{
        int r = LZ4F_isError(size) ? -EIO : write_all(writer->fd, writer->packed.data, size);

        return r < 0 ? error_errno(r, "cannot write the reassembly record") : 0;
}

static int flush_batch(struct reassembly_writer *writer)
{
        size_t size = LZ4F_compressUpdate(writer->lz4, writer->packed.data, writer->packed.size,
                                          writer->batch.data, writer->batch.size, NULL);

        writer->batch.size = 0;
        return write_packed(writer, size);
}

int reassembly_writer_new(int dir_fd, struct reassembly_writer **ret)
{
        struct record_header header = { .version = htole32(REASSEMBLY_VERSION) };
        const size_t largest_batch = BATCH_SIZE + 4 * VARINT_MAX + ITEM_DATA_MAX;
        _cleanup_(reassembly_writer_freep) struct reassembly_writer *writer = calloc(1, sizeof(*writer));
        int r;

        memcpy(header.magic, REASSEMBLY_MAGIC, sizeof(header.magic));
        if (!writer)
                return error_oom();

        writer->fd = openat(dir_fd, LAYER_REASSEMBLY, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
        r = writer->fd < 0 ? -errno : write_all(writer->fd, &header, sizeof(header));
        if (r < 0)
                return error_errno(r, "cannot create the reassembly record");

        if (!buffer_extend(&writer->packed, LZ4F_compressBound(largest_batch, &preferences)) ||
            LZ4F_isError(LZ4F_createCompressionContext(&writer->lz4, LZ4F_VERSION)))
                return error_oom();

        r = write_packed(writer, LZ4F_compressBegin(writer->lz4, writer->packed.data, writer->packed.size,
                                                    &preferences));
        if (r < 0)
                return r;

        *ret = TAKE_PTR(writer);
        return 0;
}

int reassembly_write(struct reassembly_writer *writer, const struct reassembly_item *item)
{
        const uint64_t numbers[] = { item->type, item->a, item->b, item->size };
        uint8_t head[ELEMENTSOF(numbers) * VARINT_MAX];
        size_t used = 0;

        for (size_t i = 0; i < ELEMENTSOF(numbers); i++) {
                uint64_t rest = numbers[i];

                for (; rest >= 0x80; rest >>= 7)
                        head[used++] = rest | 0x80;
                head[used++] = rest;
        }

        if (!buffer_append(&writer->batch, head, used) ||
            !buffer_append(&writer->batch, item->data, item->size))
                return error_oom();
        return writer->batch.size >= BATCH_SIZE ? flush_batch(writer) : 0;
}

int reassembly_writer_finish(struct reassembly_writer *writer)
{
        int r = reassembly_write(writer, &(struct reassembly_item){ .type = ITEM_END });

        if (r >= 0)
                r = flush_batch(writer);
        return r < 0 ? r
                     : write_packed(writer, LZ4F_compressEnd(writer->lz4, writer->packed.data,
                                                             writer->packed.size, NULL));
}

void reassembly_writer_freep(struct reassembly_writer **writer)
{
        if (!*writer)
                return;

        closep(&(*writer)->fd);
        LZ4F_freeCompressionContext((*writer)->lz4);
        buffer_free(&(*writer)->batch);
        buffer_free(&(*writer)->packed);
        free(TAKE_PTR(*writer));
}

static int damaged(const char *how)
{
        return error_set(-EBADMSG, "the reassembly record is %s", how);
}

int reassembly_reader_new(int dir_fd, struct reassembly_reader **ret)
{
        _cleanup_(reassembly_reader_freep) struct reassembly_reader *reader = calloc(1, sizeof(*reader));
        struct record_header header;
        ssize_t n;
        int r;

        if (!reader)
                return error_oom();

        fd_source_init(&reader->file, openat(dir_fd, LAYER_REASSEMBLY, O_RDONLY | O_CLOEXEC | O_NOFOLLOW));
        n = reader->file.fd < 0 ? -1 : TEMP_FAILURE_RETRY(read(reader->file.fd, &header, sizeof(header)));
        if (n < 0)
                return errno == ENOENT ? damaged("missing")
                                       : error_errno(-errno, "cannot read the reassembly record");
        if (n != sizeof(header) || memcmp(header.magic, REASSEMBLY_MAGIC, sizeof(header.magic)) != 0)
                return damaged("damaged at its start");
        if (le32toh(header.version) != REASSEMBLY_VERSION)
                return error_set(-EPROTONOSUPPORT, "the reassembly record has version %u (upgrade Lamina)",
                                 le32toh(header.version));

        r = decompressor_new(&reader->file.source, &reader->decompressor);
        if (r < 0)
                return r;

        *ret = TAKE_PTR(reader);
        return 0;
}

static int read_bytes(struct reassembly_reader *reader, void *bytes, size_t size)
{
        struct source *source = decompressor_source(reader->decompressor);

        while (size > reader->end - reader->start) {
                ssize_t n;

                size -= reader->end - reader->start;
                bytes = mempcpy(bytes, reader->buffer + reader->start, reader->end - reader->start);
                reader->start = reader->end = 0;

                n = source->read(source, reader->buffer, sizeof(reader->buffer));
                if (n == 0)
                        return damaged("cut short");
                if (n < 0 && n != -EAGAIN)
                        return error_prefix((int) n, "cannot read the reassembly record");
                reader->end = n > 0 ? n : 0;
        }

        memcpy(bytes, reader->buffer + reader->start, size);
        reader->start += size;
        return 0;
}

static int read_number(struct reassembly_reader *reader, uint64_t *ret)
{
        *ret = 0;
        for (unsigned shift = 0; shift < 64; shift += 7) {
                uint8_t byte;
                int r = read_bytes(reader, &byte, 1);

                if (r < 0)
                        return r;
                *ret |= (uint64_t) (byte & 0x7f) << shift;
                if (byte < 0x80)
                        return 0;
        }
        return damaged("malformed");
}

int reassembly_read(struct reassembly_reader *reader, struct reassembly_item *ret)
{
        uint64_t numbers[4];
        int r;

        for (size_t i = 0; i < ELEMENTSOF(numbers); i++) {
                r = read_number(reader, &numbers[i]);
                if (r < 0)
                        return r;
        }
        if (numbers[0] < ITEM_BYTES || numbers[0] > ITEM_END || numbers[3] > ITEM_DATA_MAX)
                return damaged("malformed");

        *ret = (struct reassembly_item){ numbers[0], numbers[1], numbers[2], reader->data, numbers[3] };
        reader->data[ret->size] = '\0';
        return read_bytes(reader, reader->data, ret->size);
}

void reassembly_reader_freep(struct reassembly_reader **reader)
{
        if (!*reader)
                return;

        decompressor_freep(&(*reader)->decompressor);
        closep(&(*reader)->file.fd);
        free(TAKE_PTR(*reader));
}
