/* SPDX-License-Identifier: Apache-2.0 */
#include "kernel/ext4-io.h"

#include "base/io.h"

struct channel {
        struct struct_io_channel io;
        int fd;
        int write_error; /* the first */
};

static errcode_t channel_open(const char *name, int flags, io_channel *ret)
{
        struct channel *channel = malloc(sizeof(*channel));

        (void) flags;
        if (!channel)
                return EXT2_ET_NO_MEMORY;

        *channel = (struct channel){
                .io = { .magic = EXT2_ET_MAGIC_IO_CHANNEL,
                        .manager = ext4_io_manager(),
                        .block_size = EXT2_MIN_BLOCK_SIZE,
                        .refcount = 1 },
                .fd = (int) strtol(name, NULL, 10),
        };
        *ret = &channel->io;
        return 0;
}

static errcode_t channel_close(io_channel io)
{
        if (--io->refcount == 0)
                free(io);
        return 0;
}

static errcode_t set_block_size(io_channel io, int size)
{
        io->block_size = size;
        return 0;
}

/* A negative count is of bytes. */
static size_t size_of(io_channel io, int count)
{
        return count < 0 ? (size_t) -count : (size_t) count * io->block_size;
}

static errcode_t read_blocks(io_channel io, unsigned long long block, int count, void *data)
{
        const size_t size = size_of(io, count);
        const ssize_t n = pread_all(((struct channel *) io)->fd, data, size, block * io->block_size);

        if (n < 0)
                return -n;
        return (size_t) n < size ? EXT2_ET_SHORT_READ : 0;
}

static errcode_t write_blocks(io_channel io, unsigned long long block, int count, const void *data)
{
        struct channel *channel = (struct channel *) io;
        const int error = -pwrite_all(channel->fd, data, size_of(io, count), block * io->block_size);

        channel->write_error = channel->write_error ?: error;
        return error;
}

int ext4_io_write_error(io_channel io)
{
        return ((struct channel *) io)->write_error;
}

static errcode_t read_low_blocks(io_channel io, unsigned long block, int count, void *data)
{
        return read_blocks(io, block, count, data);
}

static errcode_t write_low_blocks(io_channel io, unsigned long block, int count, const void *data)
{
        return write_blocks(io, block, count, data);
}

static errcode_t flush(io_channel io)
{
        (void) io;
        return 0;
}

io_manager ext4_io_manager(void)
{
        static struct struct_io_manager manager = {
                .magic = EXT2_ET_MAGIC_IO_MANAGER,
                .name = "lamina",
                .open = channel_open,
                .close = channel_close,
                .set_blksize = set_block_size,
                .read_blk = read_low_blocks,
                .write_blk = write_low_blocks,
                .read_blk64 = read_blocks,
                .write_blk64 = write_blocks,
                .flush = flush,
        };

        return &manager;
}
