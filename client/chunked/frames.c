/* SPDX-License-Identifier: Apache-2.0 */
#include "chunked/frames.h"

#include <inttypes.h>
#include <sys/param.h>

#include "base/error.h"
#include "tar/codec.h"

struct frame_reader {
        struct source source;
        struct source *input;
        ZSTD_DCtx *context; /* with zstd's own limit on a frame's window, 128 MiB */

        struct frame_run run;
        struct hasher *hasher; /* NULL once the run has been verified */
        uint64_t read, written;
        bool in_frame, has_output; /* zstd fails when it is called often with nothing to do */

        ZSTD_inBuffer in;
        char buffer[128 << 10];
};

static int refill(struct frame_reader *reader)
{
        const ssize_t n =
                reader->input->read(reader->input, reader->buffer,
                                    MIN(sizeof(reader->buffer), reader->run.compressed - reader->read));

        if (n <= 0)
                return n < 0 ? (int) n : error_set(-EBADMSG, "it is cut short");

        if (reader->run.digest_of_frames)
                hasher_update(reader->hasher, reader->buffer, n);
        reader->read += n;
        reader->in = (ZSTD_inBuffer){ reader->buffer, n, 0 };
        return 0;
}

static ssize_t decode(struct frame_reader *reader, void *buffer, size_t size)
{
        const uint64_t left = reader->run.size - reader->written;
        char excess;
        ZSTD_outBuffer out = { left > 0 ? buffer : &excess, left > 0 ? MIN(size, left) : 1, 0 };
        const size_t hint = sym_ZSTD_decompressStream(reader->context, &out, &reader->in);

        if (sym_ZSTD_isError(hint))
                return error_set(-EBADMSG, "it cannot be decompressed: %s", sym_ZSTD_getErrorName(hint));
        if (out.pos > left)
                return error_set(-EBADMSG, "it has more than its %" PRIu64 " bytes", reader->run.size);

        if (!reader->run.digest_of_frames)
                hasher_update(reader->hasher, buffer, out.pos);
        reader->written += out.pos;
        reader->in_frame = hint != 0;
        reader->has_output = hint != 0 && out.pos == out.size;
        return (ssize_t) out.pos;
}

static int verify(struct frame_reader *reader)
{
        struct digest found;
        int r;

        if (reader->in_frame || reader->written < reader->run.size)
                return error_set(-EBADMSG, "it is cut short");

        r = hasher_finish(reader->hasher, &found);
        if (r < 0)
                return r;
        if (!digest_equal(&found, &reader->run.digest))
                return error_set(-EBADMSG, "wrong digest: it should be %s", DIGEST_TEXT(&reader->run.digest));

        hasher_freep(&reader->hasher);
        return 0;
}

static ssize_t frames_read(struct source *source, void *buffer, size_t size)
{
        struct frame_reader *reader = (struct frame_reader *) source;

        /* Input that yields nothing must not delay a cancellation. */
        for (unsigned refills = 0; reader->hasher;) {
                ssize_t n = reader->in.pos < reader->in.size || reader->has_output
                                    ? decode(reader, buffer, size)
                                    : 0;

                if (n != 0)
                        return n;
                if (reader->in.pos < reader->in.size)
                        continue;
                if (reader->read == reader->run.compressed)
                        return verify(reader);

                n = ++refills > 8 ? -EAGAIN : refill(reader);
                if (n < 0)
                        return n;
        }
        return 0;
}

int frame_reader_new(struct source *input, struct frame_reader **ret)
{
        _cleanup_free_ struct frame_reader *reader = calloc(1, sizeof(*reader));
        const int r = reader ? zstd_load() : error_oom();

        if (r < 0)
                return r;

        reader->source.read = frames_read;
        reader->input = input;
        reader->context = sym_ZSTD_createDCtx();
        if (!reader->context)
                return error_oom();

        *ret = TAKE_PTR(reader);
        return 0;
}

void frame_reader_freep(struct frame_reader **reader)
{
        if (!*reader)
                return;

        hasher_freep(&(*reader)->hasher);
        sym_ZSTD_freeDCtx((*reader)->context);
        free(TAKE_PTR(*reader));
}

int frame_reader_begin(struct frame_reader *reader, const struct frame_run *run)
{
        hasher_freep(&reader->hasher);
        reader->run = *run;
        reader->read = reader->written = 0;
        return hasher_new(&reader->hasher);
}

struct source *frame_reader_source(struct frame_reader *reader)
{
        return &reader->source;
}
