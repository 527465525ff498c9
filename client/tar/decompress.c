/* SPDX-License-Identifier: Apache-2.0 */
#include "tar/decompress.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "base/error.h"
#include "tar/codec.h"
#include "tar/tar.h"

#define SKIPPABLE_HEADER_SIZE 8
#define OUTPUT_MAX (1 << 30) /* some decoders count in 32 bits */

enum phase {
        PHASE_START,
        PHASE_PLAIN,
        PHASE_BETWEEN_FRAMES,
        PHASE_FRAME,
        PHASE_END,
};

struct decompressor {
        struct source source;
        struct source *input;
        _Atomic uint64_t consumed;
        enum phase phase;
        const struct codec *codec;
        void *state;
        uint64_t to_skip;
        struct codec_io io;
        uint8_t buffer[CODEC_INPUT_SIZE];
};

static const struct codec *const codecs[] = {
        &codec_gzip, &codec_zstd, &codec_lz4, &codec_lz4_legacy, &codec_xz, &codec_bzip2,
};

static const struct codec *codec_find(const uint8_t *data, size_t size)
{
        for (size_t i = 0; i < ELEMENTSOF(codecs); i++)
                if (size >= codecs[i]->magic_size &&
                    memcmp(data, codecs[i]->magic, codecs[i]->magic_size) == 0)
                        return codecs[i];
        return NULL;
}

/* zstd and lz4 share these frames, which hold other programs' data and may come first. */
static bool is_skippable(const uint8_t *data, size_t size)
{
        return size >= SKIPPABLE_HEADER_SIZE && (read_le32(data) & ~UINT32_C(15)) == 0x184d2a50;
}

const char *compression_detect(const void *start, size_t size)
{
        const struct codec *codec = is_skippable(start, size) ? &codec_zstd : codec_find(start, size);

        /* A tar starts with a file's name, which may look like a magic number. */
        return !codec || (size >= TAR_BLOCK && tar_checksum_valid(start)) ? NULL : codec->name;
}

static void codec_drop(struct decompressor *d)
{
        if (d->state && d->codec->release)
                d->codec->release(d->state);
        free(TAKE_PTR(d->state));
}

static uint64_t position(const struct decompressor *d)
{
        return d->consumed - d->io.in_size;
}

static ssize_t read_input(struct decompressor *d, void *buffer, size_t size)
{
        ssize_t n = d->io.in_ends ? 0 : d->input->read(d->input, buffer, size);

        if (n > 0)
                d->consumed += n;
        d->io.in_ends = n == 0;
        return n;
}

static int refill(struct decompressor *d)
{
        struct codec_io *io = &d->io;
        ssize_t n;

        if (io->in_ends)
                return error_set(-EBADMSG, "the %s stream is cut short at byte %" PRIu64,
                                 d->codec ? d->codec->name : "compressed", (uint64_t) d->consumed);
        if (io->in_size == sizeof(d->buffer))
                return error_set(-EBADMSG, "the header at byte %" PRIu64 " is too long", position(d));

        io->in = memmove(d->buffer, io->in, io->in_size);
        n = read_input(d, io->in + io->in_size, sizeof(d->buffer) - io->in_size);
        if (n < 0)
                return (int) n;

        io->in_size += n;
        return 0;
}

/* Each step returns 1 if it got further, and 0 if it needs more input. */
static int step_start(struct decompressor *d)
{
        if (d->io.in_size < TAR_BLOCK && !d->io.in_ends)
                return 0;

        d->phase = compression_detect(d->io.in, d->io.in_size) ? PHASE_BETWEEN_FRAMES : PHASE_PLAIN;
        return 1;
}

static int step_between_frames(struct decompressor *d)
{
        struct codec_io *io = &d->io;
        const size_t skipped = MIN(d->to_skip, io->in_size);
        const struct codec *codec;

        codec_advance(io, skipped, 0);
        d->to_skip -= skipped;

        /*
         * xz allows zeros between streams, and tar pads its compressed output with them on tapes and
         * pipes.
         */
        while (io->in_size > 0 && *io->in == 0)
                codec_advance(io, 1, 0);

        if (d->to_skip > 0 || (io->in_size < SKIPPABLE_HEADER_SIZE && !io->in_ends))
                return 0;
        if (io->in_size == 0) {
                d->phase = PHASE_END;
                return 1;
        }
        if (is_skippable(io->in, io->in_size)) {
                d->to_skip = SKIPPABLE_HEADER_SIZE + (uint64_t) read_le32(io->in + 4);
                return 1;
        }

        codec = codec_find(io->in, io->in_size);
        if (!codec)
                return error_set(-EBADMSG, "stray data follows the compressed stream at byte %" PRIu64,
                                 position(d));
        if (codec != d->codec) {
                codec_drop(d);
                d->state = calloc(1, codec->state_size);
                if (!d->state)
                        return error_oom();
                d->codec = codec;
        }

        d->phase = PHASE_FRAME;
        return 1;
}

static int step_frame(struct decompressor *d)
{
        const size_t room = d->io.in_size + d->io.out_size;
        int r;

        r = d->codec->decode(d->state, &d->io);
        if (r == -EBADMSG)
                return error_prefix(r, "the %s stream is damaged at or after byte %" PRIu64, d->codec->name,
                                    position(d));
        if (r > 0)
                d->phase = PHASE_BETWEEN_FRAMES;
        return r != 0 ? r : d->io.in_size + d->io.out_size < room;
}

static ssize_t read_plain(struct decompressor *d)
{
        const size_t size = MIN(d->io.in_size, d->io.out_size);

        if (size == 0)
                return read_input(d, d->io.out, d->io.out_size);

        memcpy(d->io.out, d->io.in, size);
        codec_advance(&d->io, size, size);
        return (ssize_t) size;
}

static ssize_t decompressor_read(struct source *source, void *buffer, size_t size)
{
        struct decompressor *d = (struct decompressor *) source;
        unsigned refills = 0;

        d->io.out = buffer;
        d->io.out_size = MIN(size, OUTPUT_MAX);

        while (d->io.out == buffer && d->phase != PHASE_END) {
                int r;

                if (d->phase == PHASE_PLAIN)
                        return read_plain(d);

                r = d->phase == PHASE_START   ? step_start(d)
                    : d->phase == PHASE_FRAME ? step_frame(d)
                                              : step_between_frames(d);
                /*
                 * Input that yields nothing, such as a long skippable frame, must not delay a
                 * cancellation.
                 */
                if (r == 0)
                        r = ++refills > 64 ? -EAGAIN : refill(d);
                if (r < 0)
                        return r;
        }
        return d->io.out - (uint8_t *) buffer;
}

int decompressor_new(struct source *input, struct decompressor **ret)
{
        struct decompressor *d = calloc(1, sizeof(*d));

        if (!d)
                return error_oom();

        d->source.read = decompressor_read;
        d->input = input;
        d->io.in = d->buffer;
        *ret = d;
        return 0;
}

struct source *decompressor_source(struct decompressor *decompressor)
{
        return &decompressor->source;
}

uint64_t decompressor_consumed(const struct decompressor *decompressor)
{
        return decompressor->consumed;
}

void decompressor_freep(struct decompressor **decompressor)
{
        if (*decompressor)
                codec_drop(*decompressor);
        free(TAKE_PTR(*decompressor));
}
